import { serveTasks } from "../base/workers.ts";

// Loading a `node:` module here asks for the working directory, which may not be UTF-8. Workers get full paths.
if (Deno.build.os === "linux") Deno.cwd = (): string => "/";

serveTasks({
  copy: async () => (await import("../maintain/copy/frame_tasks.ts")).copyTasks,
  frames: async () => (await import("../repository/write/frame_tasks.ts")).frameTasks,
  match: async () => (await import("../local/compare.ts")).matchTasks,
  read: async () => (await import("../archive/read/read_tasks.ts")).readTasks,
  restore: async () => (await import("../restore/write_tasks.ts")).restoreTasks,
  verify: async () => (await import("../repository/read/verify_pack.ts")).verifyTasks,
});
