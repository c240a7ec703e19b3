import { rmSync } from "node:fs";

/** A folder that goes when the process ends. */
export function temporaryDirectory(): string {
  const directory = Deno.makeTempDirSync({ prefix: "firn-" });
  addEventListener("unload", () => rmSync(directory, { recursive: true, force: true }));
  return directory;
}
