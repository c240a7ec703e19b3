// Owners on a machine that numbers its users and groups differently.
import assert from "node:assert/strict";
import { Buffer } from "node:buffer";
import { existsSync } from "node:fs";
import { archiveBackup } from "../../src/api/archive.ts";
import { accountId } from "../../src/files/accounts.ts";
import { openFileSystem } from "../../src/files/open_file_system.ts";
import { testWith } from "../support/needs.ts";
import { inProcess } from "./in_process.ts";

const ACL = "system.posix_acl_access";
const NOBODY = 2 ** 32 - 1;

/** An ACL that lets these users read. */
function acl(...users) {
  const entries = [[1, 6, NOBODY], ...users.map((id) => [2, 4, id]), [4, 4, NOBODY], [16, 4, NOBODY], [
    32,
    0,
    NOBODY,
  ]];
  const words = entries.flatMap(([tag, rights, id]) => [tag | rights << 16, id]);
  return Buffer.from(Uint32Array.of(2, ...words).buffer).toString("base64");
}

testWith(["root"], "root has to choose when names and numbers disagree", async () => {
  using t = await inProcess();
  const [user, group] = [accountId("user", "daemon"), accountId("group", "daemon")];
  await t.forge([
    ["free", "x", { uid: 40002 }],
    ["moved", "x", { uid: 40001, gid: 40001, mode: 0o4755 }],
    ["plain", "x"],
    ["shared", "x", { mode: 0o640, attributes: [[ACL, acl(user, 40000, 40001)]] }],
    ["taken", "x", { uid: user, mode: 0o4755 }],
  ]);
  const users = { 0: "root", 40001: "daemon", 40002: "firn-free", [user]: "firn-gone" };
  const snapshot = { ...t.latest(), owners: { users, groups: { 40001: "daemon" } } };
  for (const paths of [[], ["shared"], ["taken"]]) {
    await assert.rejects(
      t.restore({ snapshot, paths }),
      /user daemon is 40001 in the snapshot.*--owners name/s,
    );
  }
  await assert.rejects(t.restore({ owners: "name" }), /does not record the names/);
  assert.ok(!existsSync(t.target));
  assert.equal((await t.restore({ snapshot, paths: ["free", "plain"] })).restored, 2);

  const expected = {
    name: ["40002:0 755", `${user}:${group} 4755`, "0:0 755", acl(user, 40000), 2],
    number: ["40002:0 755", "40001:40001 4755", `${user}:0 4755`, acl(user, 40000, 40001), 0],
    none: ["0:0 755", "0:0 755", "0:0 755", acl(), 0],
  };
  for (const [owners, wanted] of Object.entries(expected)) {
    const [files, target] = [openFileSystem(), t.box.path(owners)];
    const { incomplete } = await t.restore({ snapshot, target, owners });
    const stats = ["free", "moved", "taken"].map((name) => files.stat(`${target}/${name}`));
    const found = stats.map(({ uid, gid, mode }) => `${uid}:${gid} ${mode.toString(8)}`);
    assert.deepEqual([...found, files.attributes(`${target}/shared`)[0][1], incomplete], wanted, owners);
    const again = await t.restore({ snapshot, target, owners, paths: ["free", "shared"] });
    assert.deepEqual([again.identical, again.metadataOnly], [2, 0], owners);
  }
});

testWith(["root"], "a snapshot names the users that only an ACL mentions", async () => {
  using t = await inProcess({ file: "x" });
  const user = accountId("user", "daemon");
  openFileSystem().metadata(`${t.box.source}/file`).setAttribute(ACL, Buffer.from(acl(user), "base64"));
  const { snapshot } = await t.box.call(archiveBackup, { name: "n", operands: [t.box.source] });
  assert.equal(snapshot.owners.users[user], "daemon");
});
