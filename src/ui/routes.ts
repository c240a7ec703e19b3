// Every route, by its path under /api/. The page takes the types of its calls from this table.
import { BROWSE_ROUTES } from "./routes/browse.ts";
import { CONTENT_ROUTES } from "./routes/content.ts";
import { JOB_ROUTES } from "./routes/jobs.ts";
import { OVERVIEW_ROUTES } from "./routes/overview.ts";
import { RESTORE_ROUTES } from "./routes/restore.ts";
import { SESSION_ROUTES } from "./routes/session.ts";
import { SETUP_ROUTES } from "./routes/setup.ts";
import { UPKEEP_ROUTES } from "./routes/upkeep.ts";

export const ROUTES = {
  ...SESSION_ROUTES,
  ...OVERVIEW_ROUTES,
  ...UPKEEP_ROUTES,
  ...BROWSE_ROUTES,
  ...CONTENT_ROUTES,
  ...RESTORE_ROUTES,
  ...JOB_ROUTES,
  ...SETUP_ROUTES,
};
