// What is restored: the entries of the snapshot, in walk order, as the target is to have them. From here on,
// paths start at the target, which stands for the subfolder if one was chosen.
import { FirnError, UsageError } from "../base/errors.ts";
import { yieldToEvents } from "../base/stages.ts";
import { type Rule, RuleSet } from "../files/ignore_rules.ts";
import { childPath, compareNames, isWithin, type RelativePath, ROOT, splitPath } from "../files/names.ts";
import type { Entry } from "../format/entry.ts";
import { shortId } from "../format/ids.ts";
import { type Snapshot, withUsableMode } from "../format/snapshot.ts";
import { locatePath } from "../repository/tree/locate_path.ts";
import { childVisit, rootVisit, type TreeReader, type Visit } from "../repository/tree/tree_reader.ts";
import type { RestoreReport } from "./report.ts";

export interface SelectedEntry extends Visit {
  /** A folder that is only on the way to a chosen path. */
  passing?: true;
}

export interface SelectionOptions {
  /** Files and folders as the user typed them. By default, all. */
  paths?: readonly string[];
  /** The folder whose contents go directly into the target. */
  subfolder?: string;
  /** If there are any, only what they match is restored. */
  include?: readonly Rule[];
  /** An exclusion wins over `include`. */
  exclude?: readonly Rule[];
}

/** An excluded folder is not entered. One that is only not included may hold something that is. */
export type Choice = "included" | "not-included" | "excluded";

/** Returns the visits from the top to `path`, both included. */
async function wayTo(trees: TreeReader, top: Visit, path: RelativePath): Promise<Visit[]> {
  const way = [top];
  for (const name of splitPath(path)) {
    way.push(childVisit(way.at(-1)!, (await trees.cursor(way.at(-1)!.entry).seek(name))!));
  }
  return way;
}

/** A path starts at the top of the snapshot. If that leads nowhere within the subfolder, it starts there. */
async function locateBelow(
  trees: TreeReader,
  snapshot: Snapshot,
  base: RelativePath,
  text: string,
): Promise<Visit> {
  if (base === ROOT) return await locatePath(trees, snapshot, text);
  for (const reading of [text, `${base}/${text}`]) {
    const visit = await locatePath(trees, snapshot, reading).catch((error) => {
      if (!(error instanceof FirnError) || error.code !== "no-path") throw error;
    });
    if (visit && isWithin(visit.path, base)) {
      return { ...visit, path: visit.path.slice(base.length + 1) as RelativePath };
    }
  }
  throw new FirnError("no-path", `Snapshot ${shortId(snapshot.id)} does not hold "${text}" in ${base}.`);
}

/** Returns the visits in walk order, without those that lie within another. */
function outermost(visits: Visit[]): Visit[] {
  const key = ({ path }: Visit): string => path.replaceAll("/", "\0");
  const chosen: Visit[] = [];
  for (const visit of visits.sort((a, b) => compareNames(key(a), key(b)))) {
    if (chosen.length === 0 || !isWithin(visit.path, chosen.at(-1)!.path)) chosen.push(visit);
  }
  return chosen;
}

/** A pattern with a slash may start at the top of the snapshot or at the subfolder. */
function ruleSetOf(rules: readonly Rule[], base: RelativePath): RuleSet {
  if (base === ROOT) return RuleSet.EMPTY.with([...rules], ROOT);
  return rules.reduce((set, rule) => set.with([rule], ROOT).with([rule], base), RuleSet.EMPTY);
}

/** The part of a snapshot that a restore is about. */
export class Selection {
  /** Where the subfolder is in the snapshot. */
  readonly base: RelativePath;
  /** The folder that the target stands for. */
  readonly top: Visit;
  readonly #include: RuleSet;
  readonly #exclude: RuleSet;

  /** `way` leads from the snapshot's root to the subfolder. `chosen` are in walk order. */
  private constructor(
    private readonly trees: TreeReader,
    readonly snapshot: Snapshot,
    private readonly options: SelectionOptions,
    readonly way: readonly Visit[],
    readonly chosen: readonly Visit[],
  ) {
    const { path, entry, unreadableSince } = way.at(-1)!;
    this.base = path;
    this.top = rootVisit(withUsableMode(snapshot, { ...entry, unreadableSince }));
    this.#include = ruleSetOf(options.include ?? [], path);
    this.#exclude = ruleSetOf(options.exclude ?? [], path);
  }

  static async of(trees: TreeReader, snapshot: Snapshot, options: SelectionOptions): Promise<Selection> {
    const { path: base, entry } = await locatePath(trees, snapshot, options.subfolder);
    if (entry.kind !== "directory") {
      throw new UsageError("bad-path", `"${options.subfolder}" is not a folder. Restore it with --path.`);
    }
    const chosen: Visit[] = [];
    for (const text of options.paths?.length ? options.paths : [""]) {
      chosen.push(await locateBelow(trees, snapshot, base, text));
    }
    const way = await wayTo(trees, rootVisit(snapshot.root), base);
    return new Selection(trees, snapshot, options, way, outermost(chosen));
  }

  get paths(): RelativePath[] {
    return this.chosen.map(({ path }) => path);
  }

  /** Tells this selection from another of the same paths. Undefined without a subfolder or a pattern. */
  get narrowedBy(): string | undefined {
    const { include = [], exclude = [] } = this.options;
    if (this.base === ROOT && include.length + exclude.length === 0) return undefined;
    const patterns = [include, exclude].map((rules) => rules.map(({ pattern }) => pattern));
    return JSON.stringify([this.base, ...patterns]);
  }

  /** What the patterns say of the target itself. */
  get topChoice(): Choice {
    return this.options.include?.length ? "not-included" : "included";
  }

  inSnapshot(path: RelativePath): RelativePath {
    return path === ROOT ? this.base : childPath(this.base, path);
  }

  /** What the patterns say of a path, given what they said of its folder. */
  choice(path: RelativePath, isFolder: boolean, above: Choice): Choice {
    const full = this.inSnapshot(path);
    if (above === "excluded" || this.#exclude.match(full, isFolder)) return "excluded";
    return this.#include.selects(full, isFolder, above === "included") ? "included" : "not-included";
  }

  /** For a target on which letter case does not count. */
  excludesInAnyCase(path: RelativePath, isFolder: boolean): boolean {
    return this.#exclude.inAnyCase.match(this.inSnapshot(path), isFolder) !== undefined;
  }

  /**
   * Streams the chosen paths with all below them, and the folders that lead to them, each once. It fails at its
   * end if the patterns leave nothing.
   */
  walk(adapt: (entry: Entry) => Entry, report: RestoreReport): ReadableStream<SelectedEntry[]> {
    return ReadableStream.from(this.#walk(adapt, report));
  }

  async *#walk(adapt: (entry: Entry) => Entry, report: RestoreReport): AsyncGenerator<SelectedEntry[]> {
    const { trees, snapshot } = this;
    const usable = (visit: Visit): Visit => ({
      ...visit,
      entry: adapt(withUsableMode(snapshot, visit.entry)),
    });
    const { include = [] } = this.options;
    const unused = new Map(include.map((rule) => [rule, ruleSetOf([rule], this.base)]));
    // A folder on the way waits here until something in it is taken.
    const open: { folder: Visit; choice: Choice; waits: boolean }[] = [];
    const batch: SelectedEntry[] = [];
    let hasTaken = false;

    const meet = (visit: Visit, isChosen: boolean): void => {
      const { path } = visit;
      const isFolder = visit.entry.kind === "directory";
      while (open.length > 0 && !isWithin(path, open.at(-1)!.folder.path)) open.pop();
      const choice = path === ROOT ? this.topChoice : this.choice(path, isFolder, open.at(-1)!.choice);
      for (const [rule, alone] of unused) {
        // Only a pattern that matches can overrule both answers from above.
        const selects = (above: boolean): boolean => alone.selects(this.inSnapshot(path), isFolder, above);
        if (selects(true) === selects(false)) unused.delete(rule);
      }
      const isTaken = isChosen && choice === "included";
      if (isTaken) {
        for (const above of open.at(-1)?.waits ? open : []) {
          if (above.waits) batch.push({ ...usable(above.folder), passing: true });
          above.waits = false;
        }
        batch.push(usable(visit));
        hasTaken = true;
      }
      if (isFolder) open.push({ folder: visit, choice, waits: !isTaken });
    };
    const enter = ({ path }: Visit): boolean =>
      path === ROOT || this.choice(path, true, "included") !== "excluded";
    const onDamage = ({ path }: Visit, { message }: Error): void =>
      report.leftOut("failed", path, `The folder's list of files cannot be read: ${message}`);

    for (const start of this.chosen) {
      const way = await wayTo(trees, this.top, start.path);
      for (const folder of way.slice(0, -1)) {
        if (!open.some((known) => known.folder.path === folder.path)) meet(folder, false);
      }
      for await (const visits of trees.walk(way.at(-1)!, { enter, onDamage })) {
        for (const visit of visits) meet(visit, true);
        yield batch.splice(0);
        await yieldToEvents();
      }
    }
    const advice = "Letter case counts. `firn ls` lists what it holds.";
    if (!hasTaken) {
      throw new FirnError(
        "no-path",
        `The patterns leave nothing of snapshot ${shortId(snapshot.id)} to restore. ${advice}`,
      );
    }
    for (const { pattern, written = pattern } of unused.keys()) {
      report.warn(`--include "${written}" matches nothing in the snapshot. ${advice}`);
    }
  }
}
