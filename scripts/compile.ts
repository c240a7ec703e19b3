// deno task compile [TARGET]: makes the single binary from the bundle, as dist/firn or dist/firn-TARGET.
import { deno, RUN_FLAGS } from "./build/toolchain.ts";
import { BUNDLE, writeBundle } from "./bundle.ts";

const [target] = Deno.args;
const output = target ? [`--target=${target}`, `--output=dist/firn-${target}`] : ["--output=dist/firn"];
await writeBundle();
// A binary keeps its code cache under a fixed name in the temporary folder, where any user could plant one.
await deno("compile", ...RUN_FLAGS, "--no-check", "--no-code-cache", ...output, BUNDLE);
