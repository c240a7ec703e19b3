import assert from "node:assert/strict";
import { join } from "node:path";
import { testWith } from "../support/needs.ts";
import { CHECKOUT, Sandbox } from "../support/sandbox.ts";
import { namesIn, runIn } from "./programs.ts";
import { BINARY, scriptSaying, startReleaseServer } from "./release_server.ts";

/** Release 1.9.0 is installed, by the script that it published. */
async function installed(box, releases) {
  const script = releases.publish("1.9.0", { [BINARY]: scriptSaying("1.9.0") })("install.sh");
  const install = (args = [], options = {}) =>
    runIn(box, ["sh", script, "--dir", "my bin", ...args], options);
  const expectVersion = async (version) => {
    assert.equal((await runIn(box, [box.path("my bin/firn")])).stdout, `${version}\n`);
    assert.deepEqual(namesIn(box.path("my bin")), ["firn"]);
  };
  assert.match((await install()).stdout, /Installed firn 1.9.0 as .*my bin\/firn\nAdd .* to your PATH/);
  return { install, expectVersion };
}

testWith(["curl"], "install.sh replaces the binary by a rename, and goes back only when asked", async () => {
  using box = new Sandbox();
  await using releases = startReleaseServer(box);
  const { install, expectVersion } = await installed(box, releases);
  Deno.linkSync(box.path("my bin/firn"), box.path("running"));
  releases.publish("1.10.0", { [BINARY]: scriptSaying("1.10.0") });
  await install();
  await expectVersion("1.10.0");
  assert.equal(Deno.readTextFileSync(box.path("running")), scriptSaying("1.9.0"));

  releases.latest = "1.9.0";
  assert.match((await install()).stdout, /1.10.0 is newer than the latest release/);
  await expectVersion("1.10.0");
  await install(["--version", "v1.9.0"]);
  await expectVersion("1.9.0");
});

testWith(
  ["curl"],
  "install.sh keeps the old binary when the new one is altered, unlisted, absent or broken",
  async () => {
    using box = new Sandbox();
    await using releases = startReleaseServer(box);
    const { install, expectVersion } = await installed(box, releases);
    const refuses = async (reason) => {
      assert.match((await install([], { code: 1 })).stderr, reason);
      await expectVersion("1.9.0");
    };
    const file = releases.publish("2.0.0", { [BINARY]: scriptSaying("2.0.0") });
    Deno.writeTextFileSync(file(BINARY), `${scriptSaying("2.0.0")}touch ran\n`);
    await refuses(/does not match its checksum/);
    assert.ok(!namesIn(box.root).includes("ran"));
    Deno.removeSync(file(BINARY));
    await refuses(/Cannot download/);
    releases.publish("2.0.1", { [`${BINARY}.txt`]: "another file" });
    await refuses(/has no checksum for/);
    releases.publish("2.0.2", { [BINARY]: "#!/bin/sh\nexit 1\n" });
    await refuses(/does not run here/);
    releases.intercept = () => new Response("<html>Sign in to this network</html>");
    await refuses(/holds no version/);
  },
);

testWith(["curl"], "install.sh refuses bad flags before it asks a server", async () => {
  using box = new Sandbox();
  await using releases = startReleaseServer(box);
  const cases = [
    [[], /no release location/],
    [["--from"], /Usage/],
    [["--from", releases.url.replace("http", "ftp")], /must be an HTTPS address/],
    [["--from", releases.url.replace("//", "//me:secret@")], /must be a plain URL/],
    [["--from", releases.url, "--version", "../1.0.0"], /look like 1.2.0/],
  ];
  for (const [args, reason] of cases) {
    const command = ["sh", join(CHECKOUT, "scripts/install.sh"), "--dir", "bin", ...args];
    assert.match((await runIn(box, command, { code: 2 })).stderr, reason);
  }
  assert.deepEqual(releases.requests, []);
});

testWith(["curl"], "install.sh picks each system's binary, and names what it cannot serve", async () => {
  using box = new Sandbox();
  await using releases = startReleaseServer(box);
  const workflow = Deno.readTextFileSync(join(CHECKOUT, ".github/workflows/release.yml"));
  const built = [...workflow.matchAll(/target: ([\w-]+), ending: (\.exe)?/g)]
    .map(([, target, ending = ""]) => `firn-${target}${ending}`);
  const script = releases.publish(
    "1.0.0",
    Object.fromEntries(built.map((name) => [name, scriptSaying("1.0.0")])),
  )(
    "install.sh",
  );
  const installOn = (system, processor, libc = "GNU libc", code = 0) => {
    box.write(
      { uname: `[ $1 = -s ] && echo ${system} || echo ${processor}`, ldd: `echo ${libc}` },
      box.path("tools"),
    );
    for (const tool of ["uname", "ldd"]) Deno.chmodSync(box.path("tools", tool), 0o755);
    const env = { PATH: `${box.path("tools")}:${box.env.PATH}` };
    return runIn(box, ["sh", script, "--dir", "bin"], { env, code });
  };
  const systems = [
    "Linux x86_64",
    "Linux aarch64",
    "Darwin x86_64",
    "Darwin arm64",
    "MINGW64_NT-10.0 x86_64",
  ];
  const fetched = [];
  for (const system of systems) {
    await installOn(...system.split(" "));
    fetched.push(releases.requests.at(-1).split("/").at(-1));
  }
  assert.deepEqual(fetched, built);
  assert.match((await installOn("Linux", "x86_64", "musl libc", 1)).stderr, /needs glibc/);
  assert.match((await installOn("Linux", "armv7l", "GNU libc", 1)).stderr, /no firn binary for armv7l/);
});
