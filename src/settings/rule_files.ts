import { MAX_RULE_FILE_BYTES } from "../archive/walk/folder_rules.ts";
import { parseRules, type Rule } from "../files/ignore_rules.ts";
import { parseScope, type Scope } from "../files/scope.ts";
import { readTextFile } from "../files/text_file.ts";

export function readExcludeFile(path: string): Rule[] {
  return parseRules(readTextFile(path, "the exclude file", MAX_RULE_FILE_BYTES), path);
}

export function readScopeFile(path: string): Scope {
  return parseScope(readTextFile(path, "the scope file", MAX_RULE_FILE_BYTES), path);
}
