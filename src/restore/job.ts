import type { Repository } from "../repository/repository.ts";
import type { Retrieval } from "../retrieval/retrieval.ts";
import type { TaskRunner } from "../base/workers.ts";
import type { Plan } from "./plan.ts";
import type { Report } from "./report.ts";
import type { RestoreOptions } from "./restore_options.ts";
import type { RestoreTasks } from "./restore_tasks.ts";
import type { Target } from "./target.ts";

/** What the steps of one restore share. */
export interface Job {
  repository: Repository;
  options: RestoreOptions;
  retrieval: Retrieval;
  target: Target;
  plan: Plan;
  report: Report;
  tasks: TaskRunner<RestoreTasks>;
  /** The folders that could not be made, with the reason. */
  blocked: Map<string, string>;
}
