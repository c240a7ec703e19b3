import assert from "node:assert/strict";
import manifest from "../../deno.json" with { type: "json" };
import { writeBundle } from "../../scripts/bundle.ts";
import { releaseFileName, replaceProgram } from "../../src/unattended/update/replace_program.ts";
import { Releases } from "../../src/unattended/update/releases.ts";
import { compareVersions } from "../../src/base/version.ts";
import { Sandbox } from "../support/sandbox.ts";
import { namesIn, PATH_WITH_DENO, runIn } from "./programs.ts";
import { BINARY, scriptSaying, startReleaseServer } from "./release_server.ts";

const bundleSaying = (version) => `#!/usr/bin/env -S deno run\nconsole.log("${version}");\n`;

Deno.test("firn update", async (t) => {
  using box = new Sandbox();
  await using releases = startReleaseServer(box);
  const program = box.path("bin/firn.js");
  await writeBundle(program, releases.url);
  Deno.chmodSync(program, 0o750);
  Deno.symlinkSync(program, box.path("firn"));
  const original = Deno.readTextFileSync(program);
  const update = async (args = [], code = 0) => {
    const command = [box.path("firn"), "update", "--json", ...args];
    return JSON.parse((await runIn(box, command, { env: { PATH: PATH_WITH_DENO }, code })).stdout);
  };
  const expectProgram = (text) => {
    assert.ok(Deno.readTextFileSync(program) === text);
    assert.deepEqual(namesIn(box.path("bin")), ["firn.js"]);
  };
  const publish = (version, text = bundleSaying(version)) => releases.publish(version, { "firn.js": text });

  await t.step("leaves the same or a newer version alone", async () => {
    for (const version of [manifest.version, "0.0.1"]) {
      publish(version);
      assert.deepEqual(await update(), { status: "current", installed: manifest.version, release: version });
    }
    expectProgram(original);
  });

  await t.step("only looks with --check", async () => {
    publish("90.0.0");
    assert.equal((await update(["--check"])).status, "available");
    expectProgram(original);
  });

  await t.step("keeps the program when the release is bad in any way", async () => {
    const refuses = async (reason, args = []) => {
      assert.match((await update(args, 1)).error.message, reason);
      expectProgram(original);
    };
    Deno.writeTextFileSync(publish("90.0.1")("firn.js"), `${bundleSaying("90.0.1")}// altered`);
    await refuses(/does not match its checksum/);
    releases.publish("90.0.2", { [BINARY]: "" });
    await refuses(/has no checksum for firn.js/);
    publish("90.0.3", bundleSaying("0.0.1"));
    await refuses(/does not run here.*0\.0\.1/);
    await refuses(/answered 404/, ["--to", "7.7.7"]);
    for (
      const [answer, reason] of [
        [() => new Response("<html>Sign in to this network</html>"), /holds no version/],
        [() => new Response("9".repeat(100_000)), /larger than/],
        [() => Response.redirect(releases.url.replace("http", "ftp")), /not an HTTPS address/],
        [() => Response.redirect(releases.url), /redirects without end/],
      ]
    ) {
      releases.intercept = answer;
      await refuses(reason);
    }
    releases.intercept = undefined;
    assert.match((await update(["--to", "../x"], 2)).error.message, /is not a version/);
  });

  await t.step("replaces the file behind a symlink by a rename, and keeps its mode", async () => {
    Deno.linkSync(program, box.path("running"));
    publish("90.1.0");
    assert.equal((await update()).status, "updated");
    expectProgram(bundleSaying("90.1.0"));
    assert.equal(Deno.statSync(program).mode & 0o777, 0o750);
    assert.ok(Deno.readTextFileSync(box.path("running")) === original);
  });

  await t.step("goes back when told to", async () => {
    Deno.writeTextFileSync(program, original);
    assert.equal((await update(["--to", "v0.0.1"])).status, "updated");
    expectProgram(bundleSaying("0.0.1"));
  });
});

Deno.test("a binary is replaced by the release's binary for this system", async () => {
  using box = new Sandbox();
  await using releases = startReleaseServer(box);
  releases.publish("2.0.0", { [BINARY]: scriptSaying("2.0.0"), "firn.js": bundleSaying("2.0.0") });
  const program = { kind: "binary", path: box.path("firn") };
  Deno.writeTextFileSync(program.path, scriptSaying("1.0.0"), { mode: 0o755 });
  const content = new Releases(releases.url, { env: {}, signal: new AbortController().signal }).verified(
    "2.0.0",
    releaseFileName(program),
  );
  await replaceProgram(program, "2.0.0", content);
  assert.equal((await runIn(box, [program.path])).stdout, "2.0.0\n");
});

Deno.test("versions go by their numbers, and a pre-release comes before its release", () => {
  const ordered = ["0.9.9", "0.10.0", "1.0.0-rc.2", "1.0.0-rc.10", "1.0.0", "1.0.1", "10.0.0"];
  assert.deepEqual(ordered.toReversed().sort(compareVersions), ordered);
});
