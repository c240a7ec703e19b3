import { achievement, type Run } from "../../api/runs/history.ts";

/** How a run went, on one line. */
export function runDetail(run: Run): string {
  return [achievement(run), run.error?.replaceAll("\n", " ")].filter(Boolean).join("; ");
}
