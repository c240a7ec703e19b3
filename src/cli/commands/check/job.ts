// For `firn run`, which records the run by itself.
import { checkRepository } from "../../../api/check.ts";
import type { Report } from "../../report.ts";
import type { Session } from "../../session.ts";
import * as command from "../check.ts";

export function checkAndReport(session: Session, flags: command.CheckFlags): Promise<Report> {
  return command.checkAndReport(session, flags, checkRepository);
}
