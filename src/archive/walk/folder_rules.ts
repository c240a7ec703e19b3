import { isFileError, unlessFileError } from "../../files/file_system.ts";
import { DEFAULT_EXCLUDES, parseGitRules, parseRules, type Rule, RuleSet } from "../../files/ignore_rules.ts";
import { MAX_FILE_BYTES } from "../../files/limits.ts";
import { childPath, type RelativePath, ROOT } from "../../files/names.ts";
import { readWholeFile } from "../../files/read_whole_file.ts";
import { decodeText } from "../../files/text_file.ts";
import { DATA_LANE, type Lane } from "../../repository/chunk_stream.ts";
import { digestOf } from "../../repository/local_state.ts";
import { fromUtf8, MiB } from "../../streams/buffers.ts";
import type { Selection } from "../archive_options.ts";
import type { Pass } from "../pass.ts";

export const MAX_RULE_FILE_BYTES = 4 * MiB;

const IGNORE_FILE = ".firnignore";
const GIT_IGNORE_FILE = ".gitignore";
const CACHE_TAG_FILE = "CACHEDIR.TAG";
const CACHE_TAG = "Signature: 8a477f597d28d172789f06886806bc55";

/** Files that decide what later runs take, and so must stay in the source. */
export const RULE_FILES = [IGNORE_FILE, GIT_IGNORE_FILE, CACHE_TAG_FILE];

function readRuleFile(pass: Pass, path: RelativePath): Uint8Array {
  const target = pass.files.realPath(pass.locate(path));
  if (target !== pass.locate(path)) pass.neededLocally.push(target);
  return readWholeFile(pass.files, target, MAX_RULE_FILE_BYTES);
}

export function isTaggedCache(pass: Pass, folder: RelativePath, names: readonly string[]): boolean {
  if (!names.includes(CACHE_TAG_FILE)) return false;
  const tag = unlessFileError(() => readRuleFile(pass, childPath(folder, CACHE_TAG_FILE)));
  return tag !== undefined && fromUtf8(tag).startsWith(CACHE_TAG);
}

export function rootContext(
  { exclude = [], scope, gitignore, excludeCaches, stateFolder, oneFileSystem, skipSymlinks }: Selection,
): string {
  const flags = [gitignore, excludeCaches, oneFileSystem, skipSymlinks].map(Boolean);
  return digestOf(
    JSON.stringify([DEFAULT_EXCLUDES, MAX_FILE_BYTES, exclude, scope?.toText(), stateFolder, flags]),
  );
}

interface Treatments {
  noCompress: RuleSet;
  noGroup: RuleSet;
  remove: RuleSet;
}

/** The rules in force within one folder, and what the folders above it have matched. */
export class FolderRules {
  private constructor(
    private readonly treatments: Treatments,
    private readonly exclude: RuleSet,
    private readonly lane: Lane,
    private readonly removesAll: boolean,
    /** Stands for all that decides which paths are taken. Undefined below a rule file that cannot be read. */
    readonly context: string | undefined,
  ) {}

  static aboveRoot({ options }: Pass): FolderRules {
    const setOf = (rules: Rule[] = []): RuleSet => RuleSet.EMPTY.with(rules, ROOT);
    return new FolderRules(
      {
        noCompress: setOf(options.noCompress),
        noGroup: setOf(options.noGroup),
        remove: setOf(options.removeLocal),
      },
      setOf([...DEFAULT_EXCLUDES, ...options.exclude ?? []]),
      DATA_LANE,
      options.removeLocal?.length === 0,
      rootContext(options),
    );
  }

  /** The rules within a folder that holds `names`. */
  within(pass: Pass, folder: RelativePath, names: readonly string[]): FolderRules {
    let { exclude, treatments, context } = this;
    let removes = this.removes(folder, true);
    for (const name of pass.options.gitignore ? [GIT_IGNORE_FILE, IGNORE_FILE] : [IGNORE_FILE]) {
      const rules = names.includes(name) ? rulesIn(pass, childPath(folder, name), name) : [];
      // What the missing rules would have left out must not be deleted.
      if (!rules) {
        treatments = { ...treatments, remove: RuleSet.EMPTY };
        removes = false;
        context = undefined;
      } else if (rules.length > 0) {
        exclude = exclude.with(rules, folder);
        context &&= digestOf(JSON.stringify([context, rules]));
      }
    }
    return new FolderRules(treatments, exclude, this.laneOf(folder, true), removes, context);
  }

  excluding(path: RelativePath, isDirectory: boolean): Rule | undefined {
    return this.exclude.match(path, isDirectory);
  }

  laneOf(path: RelativePath, isDirectory: boolean): Lane {
    const { lane, treatments: { noCompress, noGroup } } = this;
    const compress = !noCompress.selects(path, isDirectory, !lane.compress);
    const group = lane.group ?? (noGroup.match(path, isDirectory) && path);
    return compress === lane.compress && group === lane.group ? lane : { kind: "data", compress, group };
  }

  removes(path: RelativePath, isDirectory: boolean): boolean {
    return this.treatments.remove.selects(path, isDirectory, this.removesAll);
  }
}

/** Undefined if the file cannot be read. */
function rulesIn(pass: Pass, path: RelativePath, name: string): Rule[] | undefined {
  try {
    const bytes = readRuleFile(pass, path);
    return name === IGNORE_FILE
      ? parseRules(decodeText(bytes, path), path)
      : parseGitRules(fromUtf8(bytes), path);
  } catch (error) {
    if (!isFileError(error)) throw error;
    pass.problem(path, `its rules were not applied: ${error.reason}`);
    return undefined;
  }
}
