// What firn was started with: the flags, the config file as it is now, and the repositories that they name.
import { type JobContext, type Watcher, withContext } from "../api/job.ts";
import { BRIEF_RETRY_MS, Connection } from "../api/open.ts";
import { unlockWith } from "../api/setup.ts";
import { INLINE_WORKERS } from "../base/workers.ts";
import type { SettingsOf } from "../settings/commands.ts";
import { type Backup, type Config, readConfig } from "../settings/config/config.ts";
import { environmentOf } from "../settings/config/env_file.ts";
import { canonicalLocation, configInUse, configPath } from "../settings/directories.ts";
import { type MergedValues, mergeSettings, repositorySection } from "../settings/merge.ts";
import type { Environment } from "../store/store_options.ts";
import type { Runner } from "../unattended/run.ts";
import { HttpError } from "./http_server.ts";

export type UiRequest = SettingsOf<"ui">;

export class Machine {
  /** Aborts when firn stops. */
  readonly signal: AbortSignal;
  readonly #connections = new Map<string, { madeFrom: string; connection: Connection }>();
  /** The passphrases that were typed into the page, by location. They are kept only in memory. */
  readonly #typed = new Map<string, string>();

  /** The flags of `request` win over the config file. */
  constructor(readonly watcher: Watcher, readonly runner: Runner, readonly request: UiRequest) {
    this.signal = watcher.signal;
  }

  /** Where the config file is, or would be. Undefined if firn was given only `--repo`. */
  get configPath(): string | undefined {
    const { repo, config } = this.request;
    return repo !== undefined && config === undefined ? undefined : configPath(config, this.runner.env);
  }

  /** Reads the file anew, so that an edit needs no restart. Undefined if there is none. */
  config(): Config | undefined {
    const { env } = this.runner;
    const path = this.configPath && configInUse(this.request.config, env);
    return path ? readConfig(path, env) : undefined;
  }

  /** Returns the repositories that the page shows. No location holds a secret, so each also serves as an id. */
  locations(config = this.config()): string[] {
    return [...this.#written(config).keys()];
  }

  /** Returns "" for a backup that has no repository. */
  locationOf(backup: Backup): string {
    const repo = this.request.repo ?? this.#repoOf(backup);
    return repo ? canonicalLocation(repo, this.runner.env) : "";
  }

  /** Returns the runner, with the passphrase that was typed for this repository. */
  runnerFor(location: string): Runner {
    const { runner, runner: { env } } = this;
    return { ...runner, env: { ...env, FIRN_PASSPHRASE: env.FIRN_PASSPHRASE || this.#typed.get(location) } };
  }

  /** Returns what `command` takes from the flags and the config file, for one of `locations`. */
  settings(command: string, location: string, backup?: Backup): { values: MergedValues; env: Environment } {
    const config = this.config();
    const repo = this.#written(config).get(location);
    if (repo === undefined) {
      throw new HttpError(404, "no-location", "firn was not started with this repository.");
    }
    // A backup may have its repository from the environment, where the file does not know it.
    const section = backup ??
      config?.backups.values().find((each) => this.locationOf(each) === location && !each.settings.repo) ??
      (config && repositorySection(config, repo, this.runner.env, () => {}));
    const env = environmentOf(section?.settings ?? {}, this.runnerFor(location).env);
    return mergeSettings(command, {
      ...this.request,
      repo: this.request.repo ?? backup?.settings.repo ?? repo,
    }, { env, config, section });
  }

  /** For requests. It is kept while its settings stay the same, so that its key is derived once. */
  connection(location: string, backup?: Backup): Connection {
    const { values, env } = this.settings("ui", location, backup);
    const [key, madeFrom] = [JSON.stringify([location, backup?.name]), JSON.stringify([values, env])];
    if (this.#connections.get(key)?.madeFrom !== madeFrom) {
      const connection = new Connection({ ...values, retryFor: BRIEF_RETRY_MS }, { ...this.runner, env });
      this.#connections.set(key, { madeFrom, connection });
    }
    return this.#connections.get(key)!.connection;
  }

  /** For long work, which outlasts an outage as a command would. */
  jobConnection(command: string, location: string): Connection {
    const { values, env } = this.settings(command, location);
    return new Connection(values, { ...this.runner, env, asksAfterwards: true });
  }

  /** Keeps a passphrase for a repository that firn was given none for, if it opens that repository. */
  async unlock(location: string, passphrase: string): Promise<void> {
    await unlockWith(this.context(), this.connection(location), { passphrase });
    this.#typed.set(location, passphrase);
  }

  /** Returns a context for work that a request waits for. It has no threads. */
  context<Event = never>({ signal, emit = () => {} }: Partial<Watcher<Event>> = {}): JobContext<Event> {
    const either = signal ? AbortSignal.any([signal, this.signal]) : this.signal;
    return { signal: either, progress: { phase: "" }, emit, workers: INLINE_WORKERS };
  }

  /** Runs the work of a job, with threads of its own. */
  work<Result, Event = never>(
    { watcher }: { watcher: Watcher<Event> },
    { workers }: MergedValues,
    work: (context: JobContext<Event>) => Promise<Result>,
    baseMemory?: number,
  ): Promise<Result> {
    return withContext(watcher, { entry: this.runner.entry, workers, baseMemory }, work);
  }

  #repoOf({ settings }: Pick<Backup, "settings">): string | undefined {
    if (settings.repo) return settings.repo;
    try {
      return environmentOf(settings, this.runner.env).FIRN_REPO;
    } catch {
      // The backup's status tells what is wrong with its `env-file`.
      return undefined;
    }
  }

  /** Returns each repository as it was written, by its location. */
  #written(config: Config | undefined): Map<string, string> {
    const sections = config?.backups.size
      ? [...config.backups.values()]
      : [config?.defaults ?? { settings: {} }];
    const all = this.request.repo !== undefined
      ? [this.request.repo]
      : sections.map((each) => this.#repoOf(each));
    const written = new Map<string, string>();
    for (const repo of all) if (repo) written.getOrInsert(canonicalLocation(repo, this.runner.env), repo);
    return written;
  }
}
