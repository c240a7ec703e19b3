import { FirnError } from "../base/errors.ts";

/** A refusal with an HTTP status of its own. Any other `FirnError` is a 409, or a 400 if it is about usage. */
export class HttpError extends FirnError {
  constructor(readonly status: number, code: string, message: string) {
    super(code, message);
  }
}
