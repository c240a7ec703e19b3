// Every route, by its path under /api/. The page takes the types of its calls from this table.
import { JOB_ROUTES } from "./routes/jobs.ts";
import { SESSION_ROUTES } from "./routes/session.ts";

export const ROUTES = {
  ...SESSION_ROUTES,
  ...JOB_ROUTES,
};
