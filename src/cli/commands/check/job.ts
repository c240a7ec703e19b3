// For `firn run`, which records the run by itself.
import { checkRepository, type CheckRequest } from "../../../api/check.ts";
import type { Report, Session } from "../../command.ts";
import * as command from "../check.ts";

export function checkAndReport(session: Session, flags: CheckRequest): Promise<Report> {
  return command.checkAndReport(session, flags, checkRepository);
}
