/** A failure that is shown to the user as it is, so its message says what happened and what to do. */
export class FirnError extends Error {
  /** `code` is what scripts see in JSON output: lower-case words joined by hyphens. */
  constructor(readonly code: string, message: string, options?: ErrorOptions) {
    super(message, options);
    this.name = new.target.name;
  }
}

/** Wrong flags, config or rule file. Nothing was done. */
export class UsageError extends FirnError {}

/** A guard refused the source. Nothing was written. */
export class SkippedError extends FirnError {}

/** Archived data awaits consent or rehydration. */
export class OfflineError extends FirnError {}

/** Bytes from a repository are missing or are not what was written. */
export class DamageError extends FirnError {
  constructor(message: string, options?: ErrorOptions) {
    super("damaged", message, options);
  }
}

export function messageOf(error: unknown): string {
  return error instanceof Error ? error.message : String(error);
}
