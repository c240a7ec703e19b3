// The API is the program below the command line. Each job is one function in this folder:
//
//   export function prune(context: JobContext, connection: Connection, request: PruneRequest) {
//     return recorded(context, connection, { command: "prune", dryRun, account }, (context) =>
//       connection.withRepository(context, { retrieval: request }, (repository, terms) =>
//         retrieving(repository, terms, ["prune"], (retrieval) => …)));
//   }
//
// A job returns data, reports through its context, and asks through its connection. It prints nothing and
// keeps nothing, so several can run at once. This file holds the `Connection`, which opens repositories.
import { rmSync } from "node:fs";
import { join } from "node:path";
import { interruptible } from "../base/concurrency.ts";
import { FirnError, messageOf, UsageError } from "../base/errors.ts";
import { hasRoom, sqliteCode } from "../base/sqlite.ts";
import { yieldToEvents } from "../base/stages.ts";
import { formatDuration } from "../base/text.ts";
import { SECOND } from "../base/time.ts";
import { systemReason } from "../files/file_system.ts";
import type { Derivation } from "../format/key_file.ts";
import type { RepositorySettings } from "../format/repository_config.ts";
import type { Secrets } from "../format/secrets.ts";
import { DEFAULT_SETTINGS } from "../repository/configs.ts";
import { deriveFromMemory } from "../repository/early_key.ts";
import type { OpenedKey } from "../repository/keys.ts";
import { acceptedRepositories } from "../repository/known_locations.ts";
import { CACHE_FOLDER, isCacheCorruption } from "../repository/local_state.ts";
import { memoryOf } from "../repository/memory.ts";
import {
  type Access,
  createRepository,
  findRepository,
  openRepository,
  type StoredConfig,
} from "../repository/open.ts";
import type { Repository } from "../repository/repository.ts";
import type { Quote } from "../retrieval/estimate.ts";
import { cacheDirectory, canonicalLocation, stateDirectory } from "../settings/directories.ts";
import type { Values } from "../settings/setting.ts";
import type { NETWORK, REPOSITORY } from "../settings/table.ts";
import { openStore, parseLocation, storeLocation } from "../store/open_store.ts";
import { isStoreError, type Store } from "../store/store.ts";
import type { Environment, StoreOptions } from "../store/store_options.ts";
import type { JobContext, JobTerms, RetrievalRequest, Watcher } from "./job.ts";
import { givenPassphrase, passphraseAtHand, type PassphraseFlags, passphraseOrigin } from "./passphrase.ts";

export type ConnectionSettings =
  & Values<typeof REPOSITORY>
  & Values<typeof NETWORK>
  & PassphraseFlags
  & Pick<StoreOptions, "sshDirectory">;

/** What a job may ask a person. */
export interface Questions {
  /** `wasWrong` says that the last answer did not open the repository. */
  passphrase(location: string, wasWrong: boolean): Promise<string>;
  /** `location` is given for a new repository, and left out for a new key. */
  newPassphrase(location?: string): Promise<string>;
  consent(quote: Quote): Promise<boolean>;
  /** Before something that cannot be undone. The job has reported what that is. */
  confirm(question: string): Promise<boolean>;
  /** Present where the person is at a terminal. Another program, such as ssh, may ask there during `work`. */
  lendTerminal?<Result>(work: () => Promise<Result>): Promise<Result>;
}

/** The program that runs the jobs: the command line, the scheduler or a test. */
export interface Caller {
  env: Environment;
  /** Absent where nobody is there to answer. */
  ask?: Questions;
  /** Set if it shows the price that a job has stopped at, and then starts the job again. That is one run. */
  asksAfterwards?: boolean;
  /**
   * Called as a job starts. The function that it returns drops what the job has reported since, so that the job
   * can start again. That function returns false if it is too late.
   */
  checkpoint?(): () => boolean;
  /** Opens the store in place of the one that the location names. */
  openStore?(location: string, options: StoreOptions): Store;
}

/** One job's way to the repository. What the job adds to `cleanUp` is disposed of when it ends. */
export interface JobAccess extends Access {
  cleanUp: DisposableStack;
}

export interface OpenOptions {
  /** Without it, the job agrees to no price unless a person does. */
  retrieval?: RetrievalRequest;
  /** Sets of tasks that the workers load while the key is derived. */
  warmUp?: readonly { name: string }[];
  /** For other work that can use that time. The id is not authenticated yet. */
  onUnlocking?(access: JobAccess, repositoryId: string): void;
  /** Takes whatever is at the location, even if this machine knew another repository there. */
  acceptsAny?: boolean;
  /** Called if the location is empty and this machine never knew a repository there. See `create`. */
  whenEmpty?(access: JobAccess): Promise<Repository>;
}

/** The `retryFor` of a job whose answer somebody is waiting for. */
export const BRIEF_RETRY_MS = 5 * SECOND;

const PASSPHRASE_TRIES = 3;

function temporaryFolder(cleanUp: DisposableStack): string {
  const folder = Deno.makeTempDirSync({ prefix: "firn-" });
  return cleanUp.adopt(folder, () => rmSync(folder, { recursive: true, force: true }));
}

/** A cache only saves time, so a home folder that cannot be written must not stop a backup or a restore. */
function usableCache(directory: string, warn: (message: string) => void, cleanUp: DisposableStack): string {
  try {
    Deno.mkdirSync(join(directory, CACHE_FOLDER), { recursive: true, mode: 0o700 });
    Deno.removeSync(Deno.makeTempFileSync({ dir: join(directory, CACHE_FOLDER) }));
    if (!hasRoom(directory)) {
      warn(`The disk of the cache, ${directory}, is full. This run works without the cache, more slowly.`);
    }
    return directory;
  } catch (error) {
    warn(
      `Cannot use the cache in ${directory}: ${systemReason(error)}. This run works without it, more slowly.`,
    );
  }
  try {
    return temporaryFolder(cleanUp);
  } catch {
    // The repository then keeps its local state in memory.
    return directory;
  }
}

/** The ways out of a cache that fails and of metadata in the Archive tier. Each is tried once in a job. */
class Recovery {
  #hasLeftCache = false;
  #hasRehydrated = false;

  constructor(
    private readonly context: Watcher,
    private readonly access: JobAccess,
    public terms: JobTerms,
  ) {}

  /** Returns if the job should start again, and throws if not. */
  async from(error: unknown, repository: Repository | undefined, takeBack: () => boolean): Promise<void> {
    if (sqliteCode(error) !== undefined) return this.#leaveCache(error, repository, takeBack);
    if (!isStoreError(error, "offline") || this.#hasRehydrated) throw error;
    this.#hasRehydrated = true;
    const { bringMetadataOnline } = await import("./retrieval.ts");
    const { terms } = this;
    const maxCost = await bringMetadataOnline(this.context, this.access.store, { terms, error, takeBack });
    // One cap holds for the metadata and the packs together.
    if (!terms.purse) this.terms = { ...terms, maxCost };
  }

  #leaveCache(error: unknown, repository: Repository | undefined, takeBack: () => boolean): void {
    const place = repository ? ` in ${repository.local.directory}` : "";
    const problem = `Cannot use the local cache${place}: ${messageOf(error)}.`;
    const isCorrupt = isCacheCorruption(error);
    if (isCorrupt) repository?.local.discard();
    if (this.#hasLeftCache || !takeBack()) {
      const advice = isCorrupt
        ? "It has been cleared; run the command again."
        : "Make room there, or choose another with --cache-dir.";
      throw new FirnError("cache-failed", `${problem} ${advice}`);
    }
    this.#hasLeftCache = true;
    if (isCorrupt) {
      return this.context.emit({ kind: "note", message: `${problem} Starting again with a new one.` });
    }
    this.context.emit({ kind: "warning", message: `${problem} Starting again without it.` });
    this.access.avoidsCache = true;
  }
}

/**
 * A location with its credentials. It unlocks once and keeps the key, and holds nothing open: each job gets a
 * store and a repository of its own, so cancelling one job leaves the others alone.
 */
export class Connection {
  #passphrase?: string;
  #key?: OpenedKey;
  #unlocking?: Promise<unknown>;
  #earlyDerivation?: Derivation;

  /** `fallback` is asked for a passphrase where the settings and the environment give none. */
  constructor(
    readonly settings: ConnectionSettings,
    readonly caller: Caller,
    private readonly fallback?: () => { passphrase: string; origin: string } | undefined,
  ) {}

  /** The location as it was given. */
  get location(): string | undefined {
    return this.settings.repo ?? (this.caller.env.FIRN_REPO || undefined);
  }

  /** The location in the one spelling that the history has. It is "" if none is usable, which a job complains of. */
  get canonicalLocation(): string {
    try {
      return canonicalLocation(this.location ?? "", this.caller.env);
    } catch {
      return "";
    }
  }

  /** The passphrase that opened or created the repository, if one has. */
  get passphrase(): string | undefined {
    return this.#passphrase;
  }

  /** Returns a new connection to the same location, with this passphrase in place of any other. */
  withPassphrase(passphrase: string | undefined): Connection {
    return new Connection(
      { ...this.settings, passphraseFile: undefined, passphraseCommand: undefined },
      { ...this.caller, env: { ...this.caller.env, FIRN_PASSPHRASE: passphrase } },
    );
  }

  /**
   * Begins to derive the key, for a caller that is about to run a job. It asks nothing and makes no request.
   * Without it, the derivation begins with the job's first request.
   */
  async deriveEarly(): Promise<void> {
    const { env } = this.caller;
    try {
      const memory = memoryOf(stateDirectory(env), storeLocation(parseLocation(this.location ?? ""), env));
      this.#earlyDerivation = deriveFromMemory(memory, () => passphraseAtHand({ env }, this.settings));
    } catch {
      // The job meets the same fault, and records it.
    }
    // Argon2id starts only when this thread yields.
    if (this.#earlyDerivation) await yieldToEvents();
  }

  /**
   * Runs `job` on the open repository. After trouble with the cache, or once metadata is back from the Archive
   * tier, `job` is called again from its start. `terms` are for `retrieving`.
   */
  async withRepository<Result>(
    context: JobContext,
    options: OpenOptions,
    job: (repository: Repository, terms: JobTerms) => Result | Promise<Result>,
  ): Promise<Result> {
    using cleanUp = new DisposableStack();
    const { access, recovery } = await this.#start(context, options, cleanUp);
    const takeBack = this.caller.checkpoint?.();
    for (;;) {
      let repository: Repository | undefined;
      try {
        return await job(repository = await this.#open(context, access, options), recovery.terms);
      } catch (error) {
        await recovery.from(error, repository, () => takeBack?.() ?? true);
      } finally {
        repository?.close();
      }
    }
  }

  /** Like `withRepository`, for a job that yields. The repository is open until the last item is taken. */
  async *stream<Item>(
    context: JobContext,
    options: OpenOptions,
    job: (repository: Repository, terms: JobTerms) => AsyncIterable<Item>,
  ): AsyncGenerator<Item, void> {
    using cleanUp = new DisposableStack();
    const { access, recovery } = await this.#start(context, options, cleanUp);
    const takeBack = this.caller.checkpoint?.();
    for (let hasYielded = false;;) {
      let repository: Repository | undefined;
      try {
        for await (
          const item of job(repository = await this.#open(context, access, options), recovery.terms)
        ) {
          hasYielded = true;
          yield item;
        }
        return;
      } catch (error) {
        await recovery.from(error, repository, () => takeBack?.() ?? !hasYielded);
      } finally {
        repository?.close();
      }
    }
  }

  /** Like `withRepository`, for a job that must work where the repository does not open. */
  async withAccess<Result>(
    context: JobContext,
    job: (access: JobAccess) => Promise<Result>,
  ): Promise<Result> {
    using cleanUp = new DisposableStack();
    const { access, recovery } = await this.#start(context, {}, cleanUp);
    await this.#earlyDerivation?.ended;
    for (;;) {
      try {
        return await job(access);
      } catch (error) {
        await recovery.from(error, undefined, () => true);
      }
    }
  }

  /**
   * Creates the repository, for `whenEmpty`. `note` tells the user of it. The loser of a race opens the
   * winner's repository, and gets no note.
   */
  async create(
    access: JobAccess,
    wantsPassphrase: boolean,
    settings: RepositorySettings = DEFAULT_SETTINGS,
    secrets?: Secrets,
  ): Promise<{ repository: Repository; note?: string }> {
    const { location } = access.store;
    if (!wantsPassphrase && access.passphrase !== undefined) {
      throw new UsageError(
        "usage",
        "--no-passphrase was given together with a passphrase. Leave one of them out (look at FIRN_PASSPHRASE too).",
      );
    }
    const isTyped = wantsPassphrase && access.passphrase === undefined;
    if (isTyped && !this.caller.ask) {
      throw new UsageError(
        "no-passphrase",
        "A new repository needs a passphrase. Set FIRN_PASSPHRASE, or pass --passphrase-file or " +
          "--passphrase-command. To use no passphrase, pass --no-passphrase.",
      );
    }
    if (isTyped) access.passphrase = await this.caller.ask!.newPassphrase(location);
    const { repository, created } = await createRepository(access, settings, secrets);
    this.#passphrase = access.passphrase;
    // Whoever typed the passphrase has just had this advice.
    const keep = isTyped
      ? ""
      : "Keep its passphrase somewhere other than this machine. Without it, nobody can restore. ";
    const advice = wantsPassphrase
      ? `${keep}Print a recovery sheet with \`firn key export\`. It opens the repository if the passphrase is lost.`
      : "It has no passphrase: whoever can read the location can read your files.";
    return { repository, note: created ? `Created a repository at ${location}. ${advice}` : undefined };
  }

  /** Returns an empty repository that goes with the job, in place of the one that a dry run would create. */
  async standIn({ signal }: Watcher, { cleanUp }: JobAccess, secrets?: Secrets): Promise<Repository> {
    const folder = temporaryFolder(cleanUp);
    const store = await openStore(join(folder, "repository"), { env: this.caller.env, signal });
    const access = { store, cacheDirectory: folder, askPassphrase: () => Promise.resolve("") };
    return (await createRepository(access, DEFAULT_SETTINGS, secrets)).repository;
  }

  /** Returns a store that the job's signal cancels. It makes no request. Close it after use. */
  async openStore(context: Watcher): Promise<Store> {
    const { location } = this;
    if (location === undefined) {
      throw new UsageError(
        "no-location",
        "No repository was given. Pass --repo with a folder or a URL such as azure://ACCOUNT/CONTAINER, or set FIRN_REPO.",
      );
    }
    return await (this.caller.openStore ?? openStore)(location, this.storeOptions(context));
  }

  storeOptions(context: Pick<Watcher, "signal" | "emit">): StoreOptions {
    const { passEnv, auth, retryFor, limitUpload, limitDownload, connections, caFile } = this.settings;
    return {
      ...{ env: this.caller.env, signal: context.signal, passEnv, auth, retryFor, connections, caFile },
      sshCommand: this.settings.sshCommand,
      sshDirectory: this.settings.sshDirectory,
      lendTerminal: this.caller.ask?.lendTerminal,
      uploadLimit: limitUpload,
      downloadLimit: limitDownload,
      onRetry: ({ reason, waitMs, remainingMs }) =>
        context.emit({
          kind: "note",
          message: `${reason} Trying again in ${formatDuration(waitMs)}, for up to ${
            formatDuration(remainingMs)
          } more.`,
        }),
    };
  }

  /** Gathers all that opening takes. It makes no request. */
  async #start(
    context: JobContext,
    options: OpenOptions,
    cleanUp: DisposableStack,
  ): Promise<{ access: JobAccess; recovery: Recovery }> {
    const { settings, caller: { env, ask } } = this;
    const { signal } = context;
    const warn = (message: string): void => context.emit({ kind: "warning", message });
    const store = cleanUp.adopt(await this.openStore(context), (store) => store.close?.());
    const origin = passphraseOrigin({ env }, settings);
    const fallback = origin === undefined ? this.fallback?.() : undefined;
    const access: JobAccess = {
      ...{ store, cleanUp, acceptsAny: options.acceptsAny, onWarning: warn },
      passphrase: this.#passphrase ?? fallback?.passphrase ??
        await givenPassphrase({ env, signal }, settings),
      passphraseOrigin: origin ?? fallback?.origin,
      cacheDirectory: usableCache(cacheDirectory(env, settings.cacheDir), warn, cleanUp),
      stateDirectory: stateDirectory(env),
      askPassphrase: () => this.#askPassphrase(access, false),
      onUnlocking(repositoryId): void {
        if (options.warmUp?.length) context.workers.warmUp(...options.warmUp);
        options.onUnlocking?.(access, repositoryId);
      },
      onUnlocked: (key) => void ([this.#key, this.#passphrase] = [key, access.passphrase]),
    };
    const terms: JobTerms = { ...options.retrieval, context, ask: ask && ((quote) => ask.consent(quote)) };
    return { access, recovery: new Recovery(context, access, terms) };
  }

  async #askPassphrase(access: Access, wasWrong: boolean): Promise<string> {
    const { location } = access.store;
    if (this.caller.ask) return access.passphrase = await this.caller.ask.passphrase(location, wasWrong);
    throw new UsageError(
      "no-passphrase",
      `${location} needs a passphrase. Set FIRN_PASSPHRASE, or pass --passphrase-file or --passphrase-command.`,
    );
  }

  async #open({ signal }: Watcher, access: JobAccess, { whenEmpty }: OpenOptions): Promise<Repository> {
    if (!this.#key && !this.#unlocking) {
      this.#earlyDerivation ??= deriveFromMemory(
        memoryOf(access.stateDirectory, access.store.location),
        () => access.passphrase,
      );
    }
    let stored: StoredConfig | undefined;
    if (whenEmpty) {
      // Read first: another run may create the repository, and accept it, while this one looks.
      const wasKnown = !access.acceptsAny && acceptedRepositories(access).size > 0;
      stored = await findRepository(access.store);
      if (!stored && !wasKnown) {
        await this.#earlyDerivation?.ended;
        return await whenEmpty(access);
      }
      if (!stored) {
        throw new FirnError(
          "repository-changed",
          `This machine knew a repository at ${access.store.location}, which is now empty. ` +
            "Check that the right disk is mounted. To start a new one, run `firn init`.",
        );
      }
    }
    // Jobs that start together share one question and one derivation of the key.
    while (this.#unlocking) await interruptible(async () => await this.#unlocking, signal);
    access.passphrase ??= this.#passphrase;
    access.knownKey = this.#key;
    [access.earlyDerivation, this.#earlyDerivation] = [this.#earlyDerivation, undefined];
    const opening = this.#unlock(access, stored);
    if (!this.#key) this.#unlocking = opening.catch(() => {}).then(() => this.#unlocking = undefined);
    return await opening;
  }

  async #unlock(access: Access, stored?: StoredConfig): Promise<Repository> {
    const isTyped = access.passphrase === undefined;
    for (let tries = 1;; tries++) {
      try {
        return await openRepository(access, stored);
      } catch (error) {
        if (!(error instanceof FirnError) || error.code !== "wrong-passphrase") throw error;
        // The passphrase may have been changed, so the next job reads or asks for it anew.
        this.#key = this.#passphrase = undefined;
        if (!isTyped) throw error;
        if (tries === PASSPHRASE_TRIES) {
          throw new FirnError(
            error.code,
            `That passphrase does not open ${access.store.location}. If it is lost, \`firn key import\` takes a recovery sheet.`,
          );
        }
        await this.#askPassphrase(access, true);
      }
    }
  }
}
