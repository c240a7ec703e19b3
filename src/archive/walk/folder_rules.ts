import { fromUtf8, MiB } from "../../base/buffers.ts";
import { plural } from "../../base/text.ts";
import { MAX_FILE_BYTES, readWholeFile } from "../../files/file_operations.ts";
import { FileError, isFileError, unlessFileError } from "../../files/file_system.ts";
import {
  DEFAULT_EXCLUDES,
  parseUsableRules,
  type Rule,
  RuleSet,
  withoutQuotes,
} from "../../files/ignore_rules.ts";
import { childPath, nameFromBytes, type RelativePath, ROOT } from "../../files/names.ts";
import { groupId } from "../../format/ids.ts";
import { digestOf } from "../../repository/local_state.ts";
import { DATA_LANE, type Lane } from "../../repository/write/chunk_stream.ts";
import type { Selection } from "../archive_options.ts";
import type { Pass } from "../pass.ts";

export const MAX_RULE_FILE_BYTES = 4 * MiB;

/** Raise it when a subtree's record has to hold more, or the same rules come to mean something else. */
const CONTEXT_VERSION = 2;
const FAULTS_SHOWN = 5;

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
    JSON.stringify([
      CONTEXT_VERSION,
      DEFAULT_EXCLUDES,
      MAX_FILE_BYTES,
      exclude,
      scope?.rules,
      stateFolder,
      flags,
    ]),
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
    readonly exclude: RuleSet,
    private readonly lane: Lane,
    private readonly removesAll: boolean,
    /** Stands for all that decides which paths are taken. Undefined below a rule file with a fault. */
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
      setOf(DEFAULT_EXCLUDES).with(options.exclude ?? [], ROOT, true),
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
      if (!names.includes(name)) continue;
      const { rules, isWhole } = rulesIn(pass, childPath(folder, name), name);
      // What the missing rules would have left out must not be deleted.
      if (!isWhole) {
        treatments = { ...treatments, remove: RuleSet.EMPTY };
        removes = false;
        context = undefined;
      }
      if (rules.length > 0) {
        exclude = exclude.with(rules, folder, name === IGNORE_FILE);
        context &&= digestOf(JSON.stringify([context, rules]));
      }
    }
    return new FolderRules(treatments, exclude, this.laneOf(folder, true), removes, context);
  }

  laneOf(path: RelativePath, isDirectory: boolean): Lane {
    const { lane, treatments: { noCompress, noGroup } } = this;
    const compress = !noCompress.selects(path, isDirectory, !lane.compress);
    const group = lane.group ?? (noGroup.match(path, isDirectory) && groupId(path));
    return compress === lane.compress && group === lane.group ? lane : { kind: "data", compress, group };
  }

  removes(path: RelativePath, isDirectory: boolean): boolean {
    return this.treatments.remove.selects(path, isDirectory, this.removesAll);
  }
}

/** Whoever owns a folder writes its rule file, so nothing in one may stop the run. */
function rulesIn(pass: Pass, path: RelativePath, name: string): { rules: Rule[]; isWhole: boolean } {
  try {
    const bytes = readRuleFile(pass, path);
    // A `.gitignore` was written for git, in which a line that makes no sense matches nothing.
    if (name === GIT_IGNORE_FILE) return { rules: parseUsableRules(fromUtf8(bytes), path), isWhole: true };
    if (bytes.includes(0)) {
      throw new FileError("EILSEQ", "It is not UTF-8 text. Save it as UTF-8", "read", path);
    }
    const faults: string[] = [];
    const rules = parseUsableRules(
      nameFromBytes(bytes).replace(/^\ufeff/, ""),
      path,
      (fault) => faults.push(fault),
    )
      .flatMap((rule) => {
        if (rule.pattern.isWellFormed()) return [withoutQuotes(rule)];
        faults.push(`${rule.origin}: the line is not UTF-8 text. Save the file as UTF-8.`);
        return [];
      });
    if (faults.length > 0) {
      const count = plural(faults.length, "rule was", "rules were");
      pass.problem(path, `${count} not applied. ${faults.slice(0, FAULTS_SHOWN).join(" ")}`);
    }
    return { rules, isWhole: faults.length === 0 };
  } catch (error) {
    if (!isFileError(error)) throw error;
    pass.problem(path, `its rules were not applied: ${error.reason}`);
    return { rules: [], isWhole: false };
  }
}
