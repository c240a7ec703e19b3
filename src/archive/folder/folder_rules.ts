// The rules in force in each folder of the source: which paths are taken, how they are stored, and which are
// deleted afterwards. Rule files add to them on the way down.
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
import { childPath, compareNames, nameFromBytes, type RelativePath, ROOT } from "../../files/names.ts";
import type { Scope } from "../../files/scope.ts";
import { groupId } from "../../format/ids.ts";
import { digestOf } from "../../repository/local_state.ts";
import { DATA_LANE, type Lane } from "../../repository/write/chunk_stream.ts";
import type { Reporter } from "../report.ts";
import type { SourceFiles } from "./source_files.ts";

/** Which paths of a folder are archived. Every field counts for the subtree cache, also one that is not named here. */
export interface PathSelection {
  /** In order: the last match wins. The default exclusions come before them. */
  exclude?: Rule[];
  scope?: Scope;
  gitignore?: boolean;
  excludeCaches?: boolean;
  /** A folder that holds only firn's history and logs, which change with every run. */
  stateFolder?: string;
  oneFileSystem?: boolean;
  skipSymlinks?: boolean;
}

/** What is done with the files that these rules match. */
export interface Treatments {
  noCompress?: Rule[];
  noGroup?: Rule[];
  /** Deletes the files that these rules match, or all if there are none, once they are safe. */
  removeLocal?: Rule[];
}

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

function readRuleFile(source: SourceFiles, path: RelativePath): Uint8Array {
  const target = source.files.realPath(source.locate(path));
  if (target !== source.locate(path)) source.neededLocally.push(target);
  return readWholeFile(source.files, target, MAX_RULE_FILE_BYTES);
}

export function isTaggedCache(source: SourceFiles, folder: RelativePath, names: readonly string[]): boolean {
  if (!names.includes(CACHE_TAG_FILE)) return false;
  const tag = unlessFileError(() => readRuleFile(source, childPath(folder, CACHE_TAG_FILE)));
  return tag !== undefined && fromUtf8(tag).startsWith(CACHE_TAG);
}

/** Returns a digest of all that decides which paths are taken. A subtree's record counts only under the same. */
export function rootContext(selection: PathSelection): string {
  const settings = Object.entries({ ...selection, scope: selection.scope?.rules })
    .filter(([, value]) =>
      value !== undefined && value !== false && !(Array.isArray(value) && value.length === 0)
    )
    .sort(([a], [b]) => compareNames(a, b));
  return digestOf(JSON.stringify([CONTEXT_VERSION, DEFAULT_EXCLUDES, MAX_FILE_BYTES, settings]));
}

interface TreatmentSets {
  noCompress: RuleSet;
  noGroup: RuleSet;
  remove: RuleSet;
}

/** The rules in force within one folder, and what the folders above it have matched. */
export class FolderRules {
  private constructor(
    private readonly treatments: TreatmentSets,
    readonly exclude: RuleSet,
    private readonly lane: Lane,
    private readonly removesAll: boolean,
    /** Stands for all that decides which paths are taken. Undefined below a rule file with a fault. */
    readonly context: string | undefined,
  ) {}

  static aboveRoot(options: Treatments, selection: PathSelection = {}): FolderRules {
    const setOf = (rules: Rule[] = []): RuleSet => RuleSet.EMPTY.with(rules, ROOT);
    return new FolderRules(
      {
        noCompress: setOf(options.noCompress),
        noGroup: setOf(options.noGroup),
        remove: setOf(options.removeLocal),
      },
      setOf(DEFAULT_EXCLUDES).with(selection.exclude ?? [], ROOT, true),
      DATA_LANE,
      options.removeLocal?.length === 0,
      rootContext(selection),
    );
  }

  /** The rules within a folder that holds `names`. */
  within(
    source: SourceFiles,
    report: Reporter,
    { gitignore }: PathSelection,
    folder: RelativePath,
    names: readonly string[],
  ): FolderRules {
    let { exclude, treatments, context } = this;
    let removes = this.removes(folder, true);
    for (const name of gitignore ? [GIT_IGNORE_FILE, IGNORE_FILE] : [IGNORE_FILE]) {
      if (!names.includes(name)) continue;
      const { rules, isWhole } = rulesIn(source, report, childPath(folder, name), name);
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
function rulesIn(
  source: SourceFiles,
  report: Reporter,
  path: RelativePath,
  name: string,
): { rules: Rule[]; isWhole: boolean } {
  try {
    const bytes = readRuleFile(source, path);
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
      report.problem(path, `${count} not applied. ${faults.slice(0, FAULTS_SHOWN).join(" ")}`);
    }
    return { rules, isWhole: faults.length === 0 };
  } catch (error) {
    if (!isFileError(error)) throw error;
    report.problem(path, `its rules were not applied: ${error.reason}`);
    return { rules: [], isWhole: false };
  }
}
