// deno task install: puts `firn` in Deno's install folder. `deno install` would only point back at the checkout.
import { homedir } from "node:os";
import { basename, delimiter, join, resolve } from "node:path";
import { BEFORE_DENO, RUN_FLAGS, writeExecutable } from "./build/toolchain.ts";
import { writeBundle } from "./bundle.ts";

function quoted(text: string): string {
  return `'${text.replaceAll("'", `'\\''`)}'`;
}

const root = resolve(
  Deno.env.get("INIT_CWD") ?? ".",
  Deno.env.get("DENO_INSTALL_ROOT") || join(homedir(), ".deno"),
);
const bin = basename(root) === "bin" ? root : join(root, "bin");
// Where `deno uninstall -g firn` looks for a command's own files.
const bundle = join(bin, ".firn", "firn.js");
const run = `run ${RUN_FLAGS.join(" ")}`;
await writeBundle(bundle);

// The Deno that is running comes first: it is not on PATH under cron, or when npx fetched it.
await writeExecutable(
  join(bin, "firn"),
  `#!/bin/sh
deno=${quoted(Deno.execPath())}
[ -x "$deno" ] || deno=deno
${BEFORE_DENO}
exec "$deno" ${run} ${quoted(bundle)} "$@"
`,
);
if (Deno.build.os === "windows") {
  await writeExecutable(join(bin, "firn.cmd"), `@"${Deno.execPath()}" ${run} "%~dp0.firn\\firn.js" %*\r\n`);
}
console.log(`Installed ${join(bin, "firn")}`);
if (!Deno.env.get("PATH")?.split(delimiter).includes(bin)) console.log(`Add ${bin} to your PATH.`);
