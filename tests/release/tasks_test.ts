import assert from "node:assert/strict";
import { cpSync, existsSync } from "node:fs";
import { join } from "node:path";
import { zstdDecompressSync } from "node:zlib";
import manifest from "../../deno.json" with { type: "json" };
import { deno } from "../../scripts/build/toolchain.ts";
import { CHECKOUT, Sandbox } from "../support/sandbox.ts";
import { namesIn, PATH_WITH_DENO, placeBundle, runIn } from "./programs.ts";

Deno.test("the bundle is a command, also in a project with settings and packages of its own", async () => {
  using box = new Sandbox({ "a.txt": "a" });
  const project = box.path("project");
  box.write({
    "deno.json": JSON.stringify({ imports: { "node:fs": "./absent.js" }, nodeModulesDir: "auto" }),
    "package.json": JSON.stringify({ type: "commonjs", dependencies: { commander: "1.0.0" } }),
    "node_modules/commander/index.js": "throw new Error('the project\\'s own package');",
  }, project);
  await placeBundle(join(project, "firn"));
  const before = namesIn(project);
  const { stdout } = await runIn(box, [
    join(project, "firn"),
    "archive",
    "../source",
    "--no-passphrase",
    "--json",
  ], {
    cwd: project,
    env: { PATH: PATH_WITH_DENO },
  });
  assert.equal(JSON.parse(stdout).files, 1);
  assert.deepEqual(namesIn(project), before);
  // Older kernels, as on many a NAS, read no more of the line that names the interpreter.
  assert.ok(Deno.readTextFileSync(join(project, "firn")).indexOf("\n") <= 127);
});

Deno.test("the bundle keeps every `using`, as locks and descriptors are let go by them", async () => {
  using box = new Sandbox();
  await placeBundle(box.path("firn"));
  const bundle = Deno.readTextFileSync(box.path("firn"));
  const worker = zstdDecompressSync(Uint8Array.fromBase64(/heldWorker = \(\) => "(.*)"/.exec(bundle)[1]))
    .toString();
  const count = (code) => code.match(/\busing [\w$]+ ?=/g).length;
  const external = ["@azure/*", "aws-sdk"].map((name) => `--external=${name}`);
  for (const [code, entry] of [[bundle, "src/cli/start.ts"], [worker, "src/cli/worker.ts"]]) {
    assert.equal(count(code), count(await deno("bundle", "--quiet", "--format=cjs", entry, ...external)));
  }
});

Deno.test("a stack trace from the bundle names its functions", async () => {
  using box = new Sandbox();
  await placeBundle(box.path("firn"));
  // Nothing that a user can do is meant to cause one.
  const broken = Deno.readTextFileSync(box.path("firn")).replace("const program", "Deno.uid = null; $&");
  Deno.writeTextFileSync(box.path("firn"), broken);
  const env = { PATH: PATH_WITH_DENO, FIRN_DEBUG: "1" };
  const command = new Deno.Command(box.path("firn"), { args: ["snapshots"], env: box.variables(env) });
  assert.match(
    new TextDecoder().decode((await command.output()).stderr),
    /unexpected[^]*\n +at async runJob /,
  );
});

Deno.test("the firn task takes paths from where the user stands, and passes arguments as they are", async () => {
  using box = new Sandbox();
  const task = [Deno.execPath(), "task", "--config", join(CHECKOUT, "deno.json"), "firn"];
  await runIn(box, [...task, "init", "--no-passphrase", "--repo", "it's $HOME *"], { cwd: box.source });
  assert.ok(existsSync(join(box.source, "it's $HOME *", "config")));
  await runIn(box, [...task, "init", "--no-such-flag"], { code: 2 });
});

Deno.test("an installed firn works after the clone is gone, with no Deno on PATH", async () => {
  using box = new Sandbox({ "a.txt": "a" });
  const [clone, root] = [box.path("clone"), box.path("it's installed")];
  for (const name of ["deno.json", "deno.lock", "main.ts", "src", "scripts"]) {
    cpSync(join(CHECKOUT, name), join(clone, name), { recursive: true });
  }
  const { stdout } = await runIn(box, [Deno.execPath(), "task", "install"], {
    cwd: clone,
    env: { DENO_INSTALL_ROOT: root },
  });
  assert.match(stdout, /Add .*bin to your PATH/);
  Deno.removeSync(clone, { recursive: true });
  const firn = (args, code = 0) => runIn(box, [join(root, "bin/firn"), ...args], { env: { PATH: "" }, code });
  assert.equal(JSON.parse((await firn(["archive", "source", "--no-passphrase", "--json"])).stdout).files, 1);
  assert.equal((await firn(["--version"])).stdout, `${manifest.version}\n`);
  assert.match((await firn(["update"], 1)).stderr, /built from source, with no release location/);
  await runIn(box, [Deno.execPath(), "uninstall", "--global", "--root", root, "firn"]);
  assert.deepEqual(namesIn(join(root, "bin")), []);
});

Deno.test("the lock file ties no package to a registry", () => {
  assert.doesNotMatch(Deno.readTextFileSync(join(CHECKOUT, "deno.lock")), /:\/\//);
});
