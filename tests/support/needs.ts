// Tests that need more than Deno. A machine that lacks something skips them, and their names say why.
import { accessSync, constants } from "node:fs";
import { delimiter, join } from "node:path";

function allows(path, mode) {
  try {
    accessSync(path, mode);
    return true;
  } catch {
    return false;
  }
}

const isRoot = Deno.build.os === "linux" && Deno.uid() === 0;
let mounts: boolean | undefined;

/** Root in a container often may not mount. */
function mayMount() {
  return mounts ??= isRoot && has("unshare") &&
    new Deno.Command("unshare", { args: ["-m", "true"] }).outputSync().success;
}

const ABILITIES = {
  Linux: () => Deno.build.os === "linux",
  "Linux 6.6": () => has("Linux") && Deno.osRelease().localeCompare("6.6", "en", { numeric: true }) >= 0,
  root: () => isRoot,
  mounting: mayMount,
  FUSE: () => mayMount() && allows("/dev/fuse", constants.R_OK | constants.W_OK),
};

/** `need` is one of the abilities above, a program on the PATH, or a file's full path. */
export function has(need) {
  if (need in ABILITIES) return ABILITIES[need]();
  if (need.startsWith("/")) return allows(need, constants.F_OK);
  return (Deno.env.get("PATH") ?? "").split(delimiter).some((folder) =>
    allows(join(folder, need), constants.X_OK)
  );
}

/** `Deno.test`, for a test that needs all of `needs`, such as `["FUSE", "rclone"]`. */
export function testWith(needs, name, fn) {
  const lacking = needs.filter((need) => !has(need));
  const ignore = lacking.length > 0;
  Deno.test({ name: ignore ? `${name} (needs ${lacking.join(", ")})` : name, ignore, fn });
}
