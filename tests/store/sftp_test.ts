import assert from "node:assert/strict";
import { Buffer } from "node:buffer";
import { openStore, parseLocation } from "../../src/store/open_store.ts";
import { encodePacket, PACKET, STATUS } from "../../src/store/sftp/packets.ts";
import { has, testWith } from "../support/needs.ts";
import { Sandbox, shell } from "../support/sandbox.ts";
import { startSftpRelay } from "../support/sftp_relay.ts";
import { NEEDS_SSHD, SFTP_SERVER, type Sshd, startSshd } from "../support/sshd.ts";
import { pathsIn, seededBytes } from "../support/trees.ts";
import { listAll } from "./list_all.ts";

let sshd: Sshd;
Deno.test.beforeAll(async () => {
  if (NEEDS_SSHD.every(has)) sshd = await startSshd();
});
Deno.test.afterAll(() => sshd?.[Symbol.asyncDispose]());

const test = (name, fn) => testWith(NEEDS_SSHD, name, fn);
const bytes = seededBytes(1000);
const isOn = (operation, path = /./) => (request) =>
  request.operation === operation && path.test(request.path);
const refusal = (status) => ({ id }) => encodePacket(PACKET.status, [id, status, "Failure", ""]);

async function setUp(serverFlags = [], options = {}) {
  const stack = new AsyncDisposableStack();
  const { repo } = stack.use(new Sandbox());
  Deno.mkdirSync(repo, { mode: 0o700 });
  const relay = stack.use(await startSftpRelay(sshd, serverFlags));
  const { signal } = new AbortController();
  const store = await openStore(sshd.location(repo), {
    env: relay.env,
    signal,
    timing: { firstWait: 1 },
    ...options,
  });
  stack.defer(() => store.close());
  const leftovers = () => pathsIn(repo).filter((path) => path.endsWith(".tmp"));
  return { repo, relay, store, leftovers, [Symbol.asyncDispose]: () => stack.disposeAsync() };
}

Deno.test("each spelling of an SFTP location has one form, which names the same place again", () => {
  const spellings = {
    " SFTP://ann@nas:2222//srv//my backups/\r\n": ["sftp://ann@nas:2222/srv/my%20backups", "/srv/my backups"],
    "sftp://nas:/srv/./a/../bücher": ["sftp://nas/srv/bücher", "/srv/bücher"],
    "sftp://ann@corp.example@[::1]/100%25%3F": ["sftp://ann%40corp.example@[::1]/100%25%3F", "/100%?"],
    "sftp://nas/": ["sftp://nas/", ""],
  };
  for (const [text, [display, path]] of Object.entries(spellings)) {
    assert.partialDeepStrictEqual(parseLocation(text), { display, path });
    assert.deepEqual(parseLocation(display), parseLocation(text));
  }
});

Deno.test("a location never becomes an option of ssh, and a wrong one is told its cause", () => {
  const causes = {
    "sftp://-oProxyCommand=x/a": /host's name/,
    "sftp://%2Dv/a": /host's name/,
    "sftp://a$(x)/a": /host's name/,
    "sftp:///a": /host's name/,
    "sftp://-v@nas/a": /user's name/,
    "sftp://a%20-v@nas/a": /user's name/,
    "sftp://a%60x%60@nas/a": /user's name/,
    "sftp://ann:secret@nas/a": /holds a password/,
    "sftp://ann:secret/x@nas/a": /malformed.*ABSOLUTE/,
    "sftp://nas:backups": /malformed.*ABSOLUTE/,
    "sftp://nas": /no folder/,
    "sftp://nas/~/a": /whole path/,
    "sftp://nas/a#1": /%23/,
    "sftp://nas/a%0Ab": /control character/,
    "sftp://nas/a%2F..%2Fb": /encoded/,
    "sftp:ann@nas:/a": /sftp:\/\/\[USER@\]HOST/,
    "ann@nas:/a": /over SFTP, write sftp:\/\//,
  };
  for (const [text, message] of Object.entries(causes)) {
    assert.throws(() => parseLocation(text), { code: "bad-location", message }, text);
    assert.throws(() => parseLocation(text), (error) => !error.message.includes("secret"));
  }
});

test("a create comes out right wherever the connection breaks, even beside a rival with the same bytes", async () => {
  for (const flags of [[], ["-P", "hardlink"]]) {
    await using t = await setUp(flags);
    const naming = flags.length ? "rename" : "hardlink";
    const steps = flags.length ? [naming] : ["open", "mkdir", "write", "fsync", "close", naming, "remove"];
    for (const step of steps) {
      for (const fault of ["cut-before", "cut-after"]) {
        const [name, before] = [`${step}-${fault}/a`, t.relay.connections || 1];
        t.relay.failNext(isOn(step, new RegExp(`/${step}-${fault}`)), fault);
        assert.equal(await t.store.create(name, bytes), "created", name);
        assert.equal(t.relay.connections, before + 1, name);
        assert.equal(Buffer.compare(Deno.readFileSync(`${t.repo}/${name}`), bytes), 0);
      }
    }
    t.relay.failNext(isOn(naming, /rival/), () => {
      Deno.writeFileSync(`${t.repo}/rival`, bytes);
      return "cut-after";
    });
    assert.equal(await t.store.create("rival", bytes), "exists");
    assert.equal(await t.store.hasCreateOnly(), flags.length === 0);
    assert.deepEqual(t.leftovers(), []);
  }
});

test("a blob of which the server lost a part in a power cut never gets its name", async () => {
  await using t = await setUp();
  // The probe has files of its own.
  await t.store.hasCreateOnly();
  for (const loss of ["zeros", "the file"]) {
    const upload = t.store.upload("a");
    await upload.put({ index: 0, offset: 0, bytes });
    t.relay.failNext(isOn("write"), () => {
      const path = `${t.repo}/${t.leftovers()[0]}`;
      if (loss === "zeros") Deno.truncateSync(path);
      else Deno.removeSync(path);
      return "cut-before";
    });
    await upload.put({ index: 1, offset: bytes.length, bytes });
    await assert.rejects(upload.commit(), { code: "store-failed", message: /lost a part of it/ });
    assert.deepEqual(pathsIn(t.repo).filter(Boolean), []);
  }
});

test("a read carries on where it was after a stall, and a bad sector costs one blob", async () => {
  await using t = await setUp([], { timing: { firstWait: 1, stall: 1000 } });
  const large = seededBytes(1_000_000);
  Deno.writeFileSync(`${t.repo}/a`, large);
  await t.store.prepare();
  const reads = () => t.relay.requests.filter(isOn("read")).length;
  t.relay.failNext((request) => isOn("read")(request) && reads() === 6, "stall");
  assert.equal(Buffer.compare(await t.store.read("a", Infinity), large), 0);
  assert.ok(reads() > 8 && reads() < 15, `${reads()} reads for 8 pieces`);
  t.relay.failNext(isOn("read"), refusal(STATUS.failure));
  await assert.rejects(t.store.read("a", Infinity), { code: "unreadable-blob" });
});

test("a blob is synced before it gets its name, and its folders after", async () => {
  await using t = await setUp();
  await t.store.create("data/a", bytes);
  const steps = t.relay.requests.filter(({ operation, path }) => operation === "fsync" || path.endsWith("/a"))
    .map(({ operation, path }) => `${operation} ${path.slice(t.repo.length).replace(/\.firn-.*/, "tmp")}`);
  assert.deepEqual(steps.slice(0, 2).sort(), ["fsync ", "fsync /data/tmp"]);
  assert.deepEqual(steps.slice(2), ["hardlink /data/a", "fsync /data"]);
  const opens = t.relay.requests.filter(isOn("open", /data\/.*tmp$/));
  assert.equal(opens.length, 1, "a new folder costs no second try");
  assert.equal(await t.store.isDurable(), true);
  t.relay.failNext(isOn("fsync", /tmp$/), refusal(STATUS.failure));
  await assert.rejects(t.store.create("data/b", bytes), { code: "store-failed" });
  assert.deepEqual(pathsIn(t.repo).filter(Boolean), ["data", "data/a"]);
});

testWith(["rclone"], "a server that only pretends to link, and cannot sync, is found out", async () => {
  using box = new Sandbox();
  const sshCommand = `serve() { rclone serve sftp --stdio '${box.root}'; }; serve`;
  const { signal } = new AbortController();
  const store = await openStore("sftp://127.0.0.1/repo", { env: box.env, signal, sshCommand });
  try {
    await store.prepare();
    const large = seededBytes(3_000_000);
    assert.deepEqual([await store.create("data/a", large), await store.create("data/a", bytes)], [
      "created",
      "exists",
    ]);
    assert.equal(Buffer.compare(await store.read("data/a", Infinity), large), 0);
    assert.deepEqual([await store.hasCreateOnly(), await store.isDurable()], [false, false]);
    assert.deepEqual(pathsIn(box.repo).filter(Boolean), ["data", "data/a"]);
  } finally {
    store.close();
  }
});

test("a long listing is whole, follows links, and leaves out what a sweep removes", async () => {
  await using t = await setUp();
  shell(
    `cd "$1"; mkdir lost+found ../elsewhere .firn-config.tmp; ln -s ../elsewhere data; touch lost+found/x data/{1..1500}
    echo old | tee data/.firn-old.tmp .firn-config.tmp/.firn-x.tmp data/.firn-new.tmp; touch -d 2020-01-01 data/.firn-old.tmp .firn-config.tmp`,
    t.repo,
  );
  t.relay.failNext(
    (request) => isOn("readdir", /data/)(request) && t.relay.requests.filter(isOn("readdir")).length > 8,
    "cut-after",
  );
  const names = (await listAll(t.store, "")).map(({ name }) => name);
  assert.deepEqual(names.sort(), Array.from({ length: 1500 }, (_, at) => `data/${at + 1}`).sort());
  await t.store.sweep(Date.now() - 3_600_000);
  assert.equal(shell('cd "$1"; find -L . -name "*.tmp"', t.repo), "./data/.firn-new.tmp\n");
});

test("a folder that vanishes is a failure, and is not made again", async () => {
  await using t = await setUp();
  await t.store.create("data/a", bytes);
  Deno.removeSync(t.repo, { recursive: true });
  const { store } = t;
  for (
    const request of [
      () => store.create("data/b", bytes),
      () => store.read("data/a", 1),
      () => listAll(store, "data/"),
      () => store.delete("data/a"),
    ]
  ) {
    await assert.rejects(request, { code: "unreachable", message: /has vanished/ });
  }
  assert.throws(() => Deno.statSync(t.repo));
});

testWith(
  [...NEEDS_SSHD, "mounting"],
  "nothing stays in the mount point of a disk that has gone",
  async () => {
    await using t = await setUp();
    shell('mount -t tmpfs none "$1"', t.repo);
    await t.store.create("data/a", bytes).finally(() => shell('umount -l "$1"', t.repo));
    await assert.rejects(t.store.create("backup/meta/a", bytes), { message: /has vanished/ });
    assert.deepEqual(Array.from(Deno.readDirSync(t.repo)), []);
  },
);

test("new files take their access from the folder, exactly as in a directory", async () => {
  await using t = await setUp();
  const local = await openStore(`${t.repo}-local`, { env: {}, signal: new AbortController().signal });
  const access = async (store, folder) => {
    shell('mkdir -p "$1"; chown 1234:99 "$1"; chmod 2770 "$1"', folder);
    await store.create("data/a", bytes);
    return shell('cd "$1"; stat -c "%u:%g %a" data data/a', folder);
  };
  t.relay.failNext(isOn("mkdir"), "cut-after");
  assert.equal(await access(t.store, t.repo), "1234:99 2770\n1234:99 660\n");
  assert.equal(await access(local, local.location), "1234:99 2770\n1234:99 660\n");
});

test("a folder that cannot be looked into is not taken for an empty one", async () => {
  using box = new Sandbox();
  shell(
    'chmod 755 "$1"; mkdir -p "$1/repo/data"; touch "$1/repo/data/a"; chmod 744 "$1/repo/data"',
    box.root,
  );
  const sshCommand = `serve() { setpriv --reuid 65534 --regid 65534 --clear-groups ${SFTP_SERVER}; }; serve`;
  const store = await openStore(sshd.location(box.repo), {
    env: box.env,
    signal: new AbortController().signal,
    sshCommand,
  });
  await assert.rejects(listAll(store, "data/"), { code: "denied" }).finally(() => store.close());
});

test("replies that are not SFTP, or have no end, are refused", async () => {
  await using t = await setUp();
  const names = (...list) => ({ id }) =>
    encodePacket(PACKET.names, [id, list.length, ...list.flatMap((name) => [name, "", 0])]);
  const replies = [
    [() => Uint8Array.of(0x7f, 0, 0, 0), /more than 1024 KiB/],
    [({ id }) => encodePacket(PACKET.names, [id, 2 ** 31]), /cut short/],
    [({ id }) => encodePacket(PACKET.data, [id, "x"]), /wrong kind/],
    [({ id }) => encodePacket(PACKET.names, [id + 1000, 0]), /not made/],
    [names(), /empty page/],
    [names("again"), /repeats its names/],
    [names("../config"), /no file can have/],
  ];
  for (const [reply, message] of replies) {
    t.relay.faultFor = (request) => request.operation === "readdir" ? reply(request) : undefined;
    await assert.rejects(listAll(t.store, ""), { code: "store-failed", message });
  }
});
