// What every screen may know: the session, and the jobs that run now.
import { createContext } from "preact";
import { useContext } from "preact/hooks";
import type { JobView } from "../jobs.ts";
import type { PageSession } from "../routes/session.ts";

export interface Shared {
  session: PageSession;
  /** Whether the Set up screen is offered. */
  canSetUp: boolean;
  jobs: JobView[];
  /** Changes when a run starts or ends, and on `refresh`. Pass it to `useGet` to stay up to date. */
  version: string;
  /** Call it after a change, such as a job that was started or a config file that was saved. */
  refresh(): void;
}

export const SharedContext = createContext<Shared | undefined>(undefined);

export function useShared(): Shared {
  return useContext(SharedContext)!;
}
