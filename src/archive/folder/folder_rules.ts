// The rules in force in each folder of the source: which paths are taken, how they are stored, and which are
// deleted afterwards. local/path_filter.ts decides the first.
import { type Rule, RuleSet } from "../../files/ignore_rules.ts";
import { type RelativePath, ROOT } from "../../files/names.ts";
import { groupId } from "../../format/ids.ts";
import { PathFilter, type PathSelection } from "../../local/path_filter.ts";
import { DATA_LANE, type Lane } from "../../repository/write/chunk_stream.ts";
import type { Reporter } from "../report.ts";
import type { SourceFiles } from "./source_files.ts";

/** What is done with the files that these rules match. */
export interface Treatments {
  noCompress?: Rule[];
  noGroup?: Rule[];
  /** Deletes the files that these rules match, or all if there are none, once they are safe. */
  removeLocal?: Rule[];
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
    readonly filter: PathFilter,
    private readonly lane: Lane,
    private readonly removesAll: boolean,
  ) {}

  static aboveRoot(options: Treatments, selection: PathSelection = {}): FolderRules {
    const setOf = (rules: Rule[] = []): RuleSet => RuleSet.EMPTY.with(rules, ROOT);
    return new FolderRules(
      {
        noCompress: setOf(options.noCompress),
        noGroup: setOf(options.noGroup),
        remove: setOf(options.removeLocal),
      },
      PathFilter.aboveRoot(selection),
      DATA_LANE,
      options.removeLocal?.length === 0,
    );
  }

  /** The rules within a folder that holds `names`. */
  within(source: SourceFiles, report: Reporter, folder: RelativePath, names: readonly string[]): FolderRules {
    const filter = this.filter.within(
      folder,
      names,
      source.readRuleFile,
      (path, message) => report.problem(path, message),
    );
    const lane = this.laneOf(folder, true);
    // What the missing rules would have left out must not be deleted.
    return filter.hasFault
      ? new FolderRules({ ...this.treatments, remove: RuleSet.EMPTY }, filter, lane, false)
      : new FolderRules(this.treatments, filter, lane, this.removes(folder, true));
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
