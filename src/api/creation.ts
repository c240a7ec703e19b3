// The first job that stores something at an empty location creates the repository, unless that could be a mistake.
import { FirnError } from "../base/errors.ts";
import type { Repository } from "../repository/repository.ts";
import { createFromEnvironment } from "../settings/environment.ts";
import type { JobContext } from "./job.ts";
import type { Connection, JobAccess } from "./open.ts";

export interface CreationRequest {
  create?: boolean;
  /** False for `--no-passphrase`. */
  passphrase?: boolean;
  removeLocal?: boolean;
  dryRun?: boolean;
}

function checkMayCreate({ caller }: Connection, request: CreationRequest, location: string): void {
  if (request.removeLocal) {
    throw new FirnError(
      "no-repository",
      `There is no repository at ${location}, and a run that deletes files never creates one. ` +
        "Check the location, or run `firn init` first.",
    );
  }
  if (!(request.create ?? createFromEnvironment(caller.env) ?? true)) {
    throw new FirnError(
      "no-repository",
      `There is no repository at ${location}. Check the location. ` +
        "If it is on a disk, check that the disk is mounted. " +
        "To create one, run `firn init`, or set `create` to true.",
    );
  }
}

export class Creation {
  hasCreated = false;

  constructor(
    private readonly context: JobContext,
    private readonly connection: Connection,
    private readonly request: CreationRequest,
  ) {}

  /** For the `whenEmpty` of `withRepository`. */
  readonly whenEmpty = async (access: JobAccess): Promise<Repository> => {
    const { context, connection, request } = this;
    const { location } = access.store;
    checkMayCreate(connection, request, location);
    if (request.dryRun) {
      context.emit({
        kind: "note",
        message: `There is no repository at ${location} yet. A real run would create it.`,
      });
      return await connection.standIn(context, access);
    }
    const { repository, note } = await connection.create(access, request.passphrase !== false);
    // A mistyped location must show in a quiet job's mail too.
    if (note) context.emit({ kind: "announcement", message: note });
    this.hasCreated ||= note !== undefined;
    return repository;
  };
}
