// Restores a snapshot from a repository in a directory, without firn. It follows docs/format.md.
//
//   deno run -A recover.ts REPOSITORY                 lists the snapshots
//   deno run -A recover.ts REPOSITORY TARGET [ID]     restores one into a new folder
//
// The passphrase is taken from FIRN_PASSPHRASE.
import { Buffer } from "node:buffer";
import * as crypto from "node:crypto";
import * as fs from "node:fs";
import { join } from "node:path";
import process from "node:process";
import { zstdDecompressSync } from "node:zlib";

type Kind = "data" | "meta";

interface Stored {
  size: number;
  content?: { id: string; depth: number };
}

interface Entry extends Stored {
  name: string;
  kind: string;
  mode: number;
  uid: number;
  gid: number;
  mtime: [number, number];
  target?: string;
  attributes?: unknown[];
  hardLink?: string;
  changingSince?: string;
}

interface Snapshot {
  id: string;
  name: string;
  source: string;
  sequence: number;
  time: string;
  finished: string;
  partial: boolean;
  root: Entry;
}

interface Secrets {
  master: string;
  publicKey: string;
  privateKey: string;
}

interface Frame {
  path: string;
  offset: number;
  length: number;
  compressed: boolean;
  runKey?: string;
}

const MAX_FRAME_BYTES = 16 * 2 ** 20;
const OPEN_FRAMES = 16;
const IS_WINDOWS = process.platform === "win32";

/** Names come from the repository, and must not steer the terminal. */
function printable(text: string): string {
  return text.replace(/[\p{Cc}\p{Cs}\p{Cf}]/gu, (c) => `\\u{${c.codePointAt(0)!.toString(16)}}`);
}

function complain(subject: string, problem: unknown): void {
  console.error(printable(`${subject}: ${problem instanceof Error ? problem.message : problem}`));
  process.exitCode = 3;
}

class LaterFormat extends Error {}

function parse<Document>(bytes: Buffer): Document {
  const value = JSON.parse(bytes.toString());
  if (value.requires?.length > 0 || value.format > 1) {
    throw new LaterFormat("This needs a later format than 1.");
  }
  return value;
}

function blobIds(repository: string, folder: string): string[] {
  const path = join(repository, folder);
  return fs.existsSync(path) ? fs.readdirSync(path).filter((name) => /^[0-9a-f]{32}$/.test(name)) : [];
}

function readRange(path: string, offset: number, length: number): Buffer {
  if (offset < 0 || length > 2 * MAX_FRAME_BYTES) throw new Error("A length is out of range.");
  const bytes = Buffer.alloc(length);
  const file = fs.openSync(path, "r");
  try {
    return bytes.subarray(0, fs.readSync(file, bytes, 0, length, offset));
  } finally {
    fs.closeSync(file);
  }
}

function hkdf(secret: Uint8Array, info: string, length = 32): Buffer {
  return Buffer.from(crypto.hkdfSync("sha256", secret, new Uint8Array(), `firn 1 ${info}`, length));
}

function unseal(key: Uint8Array, context: string, sealed: Buffer): Buffer {
  const cipher = crypto.createDecipheriv("chacha20-poly1305", key, sealed.subarray(3, 15), {
    authTagLength: 16,
  });
  const body = sealed.subarray(15, -16);
  cipher.setAAD(Buffer.concat([sealed.subarray(0, 3), Buffer.from(context)]), {
    plaintextLength: body.length,
  });
  cipher.setAuthTag(sealed.subarray(-16));
  return Buffer.concat([cipher.update(body), cipher.final()]);
}

interface KeyFile {
  repository: string;
  created: string;
  access: string;
  kdf?: { salt: string; memoryKiB: number; passes: number; lanes: number };
  secrets: string;
  checksum: string;
}

async function openKey({ repository, access, kdf, secrets }: KeyFile, passphrase: string): Promise<Secrets> {
  const body = Buffer.from(secrets, "base64");
  if (access !== "full") throw new Error("It is write-only.");
  if (!kdf !== !passphrase) throw new Error(kdf ? "It needs FIRN_PASSPHRASE." : "It takes no passphrase.");
  if (!kdf) return parse(body);
  if (kdf.memoryKiB > 2 ** 20 || kdf.passes > 16 || kdf.lanes > 16) {
    throw new Error("It asks for too much work.");
  }
  const { subtle } = globalThis.crypto;
  const password = new TextEncoder().encode(passphrase.normalize("NFC"));
  const costs = { memory: kdf.memoryKiB, passes: kdf.passes, parallelism: kdf.lanes };
  const algorithm = { name: "Argon2id", nonce: Buffer.from(kdf.salt, "hex"), ...costs };
  const base = await subtle.importKey("raw-secret", password, "Argon2id", false, ["deriveBits"]);
  const key = new Uint8Array(await subtle.deriveBits(algorithm, base, 256));
  return parse(unseal(key, `${repository}/keys/${access}`, body));
}

function idOf({ master, publicKey }: Secrets): string {
  return hkdf(Buffer.from(master, "hex"), `id ${publicKey}`, 16).toString("hex");
}

interface Config {
  format: number;
  id: string;
  mac: string;
}

/** The keys hold all that matters, so a repository whose config is lost or damaged can still be read. */
function readConfigs(repository: string): Config[] {
  return ["config", "backup/config"].flatMap((name) => {
    try {
      return JSON.parse(fs.readFileSync(join(repository, name), "utf8")) ?? [];
    } catch {
      return [];
    }
  });
}

/** One flipped bit makes 3, 5 or 9 of format 1. The MAC then still fits format 1. */
function refuseLaterFormat({ mac, ...fields }: Config, secrets?: Secrets): void {
  if ([3, 5, 9].includes(fields.format)) {
    if (!secrets) return;
    const hmac = crypto.createHmac("sha256", hkdf(Buffer.from(secrets.master, "hex"), "config"));
    if (hmac.update(JSON.stringify({ ...fields, format: 1 })).digest("hex") === mac) return;
  }
  parse(Buffer.from(JSON.stringify(fields)));
}

function matchesChecksum({ repository, created, access, kdf, secrets, checksum }: KeyFile): boolean {
  return crypto.hash("sha256", JSON.stringify({ repository, created, access, kdf, secrets })) === checksum;
}

async function unlock(repository: string): Promise<Secrets> {
  const configs = readConfigs(repository);
  for (const config of configs) refuseLaterFormat(config);
  const keys: [string, KeyFile][] = [];
  const failures: string[] = [];
  const fail = (id: string, error: unknown): number =>
    failures.push(`keys/${id}: ${(error as Error).message}`);
  for (const id of blobIds(repository, "keys")) {
    try {
      const key = parse<KeyFile>(fs.readFileSync(join(repository, "keys", id)));
      if (key.secrets) keys.push([id, key]);
    } catch (error) {
      fail(id, error);
    }
  }
  // Keys that a config names come first, of those the sound ones, and of those the newest.
  const rank = (key: KeyFile): string =>
    `${Number(configs.some(({ id }) => id === key.repository))}${Number(matchesChecksum(key))}${key.created}`;
  for (const [id, key] of keys.sort(([, a], [, b]) => rank(a) < rank(b) ? 1 : -1)) {
    try {
      const secrets = await openKey(key, (process.env.FIRN_PASSPHRASE ?? "").trim());
      if (idOf(secrets) !== key.repository) throw new Error("It is damaged.");
      for (const config of configs) refuseLaterFormat(config, secrets);
      return secrets;
    } catch (error) {
      if (error instanceof LaterFormat) throw error;
      fail(id, error);
    }
  }
  throw new Error(`No key in ${repository} opens. Check the path and FIRN_PASSPHRASE. ${failures.join(" ")}`);
}

class Reader {
  readonly #id: string;
  readonly #metadataKey: Buffer;
  readonly #idKeys: Record<Kind, Buffer>;
  readonly #copies = new Map<string, { frame: Frame; offset: number; length: number }[]>();
  readonly #openFrames = new Map<Frame, Buffer>();

  constructor(private readonly repository: string, private readonly secrets: Secrets) {
    const master = Buffer.from(secrets.master, "hex");
    this.#id = idOf(secrets);
    this.#metadataKey = hkdf(master, "metadata");
    this.#idKeys = { data: hkdf(master, "data id"), meta: hkdf(master, "meta id") };
  }

  /** Oldest first within each name. */
  snapshots(): Snapshot[] {
    const snapshots: Snapshot[] = [];
    const forgotten = new Set(blobIds(this.repository, "forgotten"));
    const spares = blobIds(this.repository, "backup/snapshots").filter((id) => !forgotten.has(id));
    for (const id of new Set([...blobIds(this.repository, "snapshots"), ...spares])) {
      try {
        const snapshot = parse<Snapshot>(this.#openOrSpare(`snapshots/${id}`));
        if (!("tombstone" in snapshot)) snapshots.push({ ...snapshot, id });
      } catch (error) {
        complain(`snapshots/${id}`, error);
      }
    }
    const order = ({ name, sequence, time, finished, id }: Snapshot): string =>
      [name, String(sequence).padStart(16), time, finished, id].join("\0");
    return snapshots.sort((a, b) => order(a) < order(b) ? -1 : 1);
  }

  readTables(): void {
    for (const folder of ["meta", "backup/meta", "data", "rehydrated"]) {
      for (const pack of blobIds(this.repository, folder)) {
        const path = join(this.repository, folder, pack);
        try {
          this.#addTable(path, this.#table(path, pack));
        } catch (error) {
          complain(`${folder}/${pack}`, error);
        }
      }
    }
  }

  /** Chunks, and the lengths of holes. */
  *content(kind: Kind, { content, size }: Stored): Generator<Buffer | number> {
    if (!content) return;
    const chunk = this.#chunk(content.depth === 0 ? kind : "meta", content.id);
    let total = content.depth === 0 ? chunk.length : 0;
    if (content.depth === 0) yield chunk;
    for (let at = 0; content.depth > 0 && at < chunk.length; at += 40) {
      const id = chunk.toString("hex", at, at + 32);
      const length = Number(chunk.readBigUInt64LE(at + 32));
      total += length;
      if (/^0+$/.test(id)) yield length;
      else yield* this.content(kind, { content: { id, depth: content.depth - 1 }, size: length });
    }
    if (total !== size) throw new Error("Its content has the wrong length.");
  }

  *listing(directory: Entry): Generator<Entry> {
    let rest: Buffer = Buffer.alloc(0);
    for (const chunk of this.content("meta", directory)) {
      rest = Buffer.concat([rest, chunk as Buffer]);
      for (let end; (end = rest.indexOf("\n")) >= 0; rest = rest.subarray(end + 1)) {
        yield parse(rest.subarray(0, end));
      }
    }
  }

  #openBlob(name: string, sealed: Buffer = fs.readFileSync(join(this.repository, name))): Buffer {
    return unseal(this.#metadataKey, `${this.#id}/${name}`, sealed);
  }

  #openOrSpare(name: string): Buffer {
    try {
      return this.#openBlob(name);
    } catch (error) {
      const spare = join(this.repository, "backup", name);
      if (!fs.existsSync(spare)) throw error;
      return this.#openBlob(name, fs.readFileSync(spare));
    }
  }

  #table(path: string, pack: string): Buffer {
    try {
      return this.#openBlob(`toc/${pack}`);
    } catch {
      const end = fs.statSync(path).size - 4;
      const length = readRange(path, end, 4).readUInt32LE();
      return this.#openBlob(`toc/${pack}`, readRange(path, end - length, length));
    }
  }

  #addTable(path: string, table: Buffer): void {
    let at = 4 + table.readUInt32LE();
    const { runKeys } = parse<{ runKeys: string[] }>(table.subarray(4, at));
    for (let offset = 0; at < table.length;) {
      const length = table.readUInt32LE(at);
      const frame = {
        path,
        offset,
        length,
        compressed: table[at + 4] === 1,
        runKey: runKeys[table.readUInt16LE(at + 6)],
      };
      const header = table[at + 5] === 1 ? 512 : 0;
      const end = at + 12 + 36 * table.readUInt32LE(at + 8);
      let place = header;
      for (at += 12; at < end; at += 36) {
        const id = table.toString("hex", at, at + 32);
        const copy = { frame, offset: place, length: table.readUInt32LE(at + 32) };
        this.#copies.set(id, [...this.#copies.get(id) ?? [], copy]);
        place += Math.ceil(copy.length / 512) * 512 + header;
      }
      offset += length;
    }
  }

  #chunk(kind: Kind, id: string): Buffer {
    let problem = "No pack holds a chunk of it.";
    for (const { frame, offset, length } of this.#copies.get(id) ?? []) {
      try {
        const chunk = this.#open(kind, frame).subarray(offset, offset + length);
        if (crypto.createHmac("sha256", this.#idKeys[kind]).update(chunk).digest("hex") === id) return chunk;
        problem = `A chunk in ${frame.path} does not match its id.`;
      } catch (error) {
        problem = `Cannot read ${frame.path}: ${(error as Error).message}`;
      }
    }
    throw new Error(problem);
  }

  #open(kind: Kind, frame: Frame): Buffer {
    let plain = this.#openFrames.get(frame);
    if (!plain) {
      const key = frame.runKey ? this.#dataKey(frame.runKey) : this.#metadataKey;
      plain = unseal(key, `${this.#id}/${kind}/`, readRange(frame.path, frame.offset, frame.length));
      if (frame.compressed) plain = zstdDecompressSync(plain, { maxOutputLength: MAX_FRAME_BYTES });
    }
    this.#openFrames.delete(frame);
    this.#openFrames.set(frame, plain);
    if (this.#openFrames.size > OPEN_FRAMES) this.#openFrames.delete(this.#openFrames.keys().next().value!);
    return plain;
  }

  #dataKey(runKey: string): Buffer {
    // The DER that comes before a raw X25519 key.
    const key = (prefix: string, hex: string): Buffer => Buffer.from(prefix + hex, "hex");
    const ours = key("302e020100300506032b656e04220420", this.secrets.privateKey);
    const shared = crypto.diffieHellman({
      privateKey: crypto.createPrivateKey({ key: ours, format: "der", type: "pkcs8" }),
      publicKey: crypto.createPublicKey({
        key: key("302a300506032b656e032100", runKey),
        format: "der",
        type: "spki",
      }),
    });
    return hkdf(shared, `run ${this.#id} ${this.secrets.publicKey} ${runKey}`);
  }
}

/** node:fs takes paths as text, so a byte that is not UTF-8 is spelled out. */
function spelled(text: string): string {
  return text.replace(/\p{Cs}/gu, (c) => `%${(c.charCodeAt(0) & 0xff).toString(16).toUpperCase()}`);
}

/** Nothing that exists is opened or entered, so no name and no symlink can lead out of the target. */
class Writer {
  readonly #links = new Map<string, string>();

  constructor(private readonly reader: Reader, private readonly isFromWindows: boolean) {}

  restore(entry: Entry, path: string): void {
    const { hardLink, mode, uid, gid, mtime, size, content, attributes } = entry;
    const group = hardLink && JSON.stringify([hardLink, mode, uid, gid, mtime, size, content, attributes]);
    if (entry.kind === "file" && group && this.#links.has(group)) {
      return fs.linkSync(this.#links.get(group)!, path);
    }
    if (entry.kind === "directory") this.#directory(entry, path);
    else if (entry.kind === "file") this.#file(entry, path);
    else if (entry.kind === "symlink") fs.symlinkSync(spelled(entry.target!), path);
    else throw new Error(`This script makes no ${entry.kind} file.`);
    if (entry.kind === "file" && group) this.#links.set(group, path);
    if (![entry.name, entry.target ?? ""].every((text) => spelled(text) === text)) {
      complain(path, "Bytes that are not UTF-8 were written as %XX.");
    }
    if (entry.changingSince) complain(path, "It changed while it was archived, so it may be inconsistent.");
    if (entry.attributes?.length) complain(path, "Its extended attributes were left out.");
    this.#metadata(entry, path);
  }

  #directory(directory: Entry, path: string): void {
    fs.mkdirSync(path, 0o700);
    for (const entry of this.reader.listing(directory)) {
      const name = spelled(entry.name);
      try {
        if (/^\.{0,2}$|[/\0]/.test(name) || (IS_WINDOWS && /[\\:]|[. ]$/.test(name))) {
          throw new Error("That name is forbidden.");
        }
        this.restore(entry, join(path, name));
      } catch (error) {
        complain(`${path}/${name}`, error);
      }
    }
  }

  #file(entry: Entry, path: string): void {
    const file = fs.openSync(path, "wx", 0o600);
    let whole = false;
    try {
      let offset = 0;
      for (const part of this.reader.content("data", entry)) {
        for (let done = 0; typeof part !== "number" && done < part.length;) {
          done += fs.writeSync(file, part, done, part.length - done, offset + done);
        }
        offset += typeof part === "number" ? part : part.length;
      }
      fs.ftruncateSync(file, offset);
      whole = true;
    } finally {
      fs.closeSync(file);
      if (!whole) fs.rmSync(path);
    }
  }

  #metadata({ kind, mode, uid, gid, mtime: [seconds, nanoseconds] }: Entry, path: string): void {
    const isRoot = process.getuid?.() === 0;
    const time = new Date(seconds * 1000 + Math.floor(nanoseconds / 1e6));
    if (isRoot) fs.lchownSync(path, uid, gid);
    if (kind === "symlink") return fs.lutimesSync(path, time, time);
    if (this.isFromWindows) mode = kind === "directory" ? 0o755 : mode & 0o644;
    // Setuid and setgid belong with the original owner.
    fs.chmodSync(path, isRoot || kind === "directory" ? mode : mode & 0o1777);
    fs.utimesSync(path, time, time);
  }
}

function choose(snapshots: Snapshot[], prefix: string | undefined): Snapshot {
  const matches = snapshots.filter(({ id, partial }) => prefix ? id.startsWith(prefix) : !partial);
  const choices = new Set(matches.map(({ id, name }) => prefix ? id : name));
  if (choices.size === 1) return matches.at(-1)!;
  throw new Error(
    `${choices.size} snapshots could be meant. Leave out TARGET to list them, then give an id.`,
  );
}

async function recover([repository, target, prefix]: string[]): Promise<void> {
  if (!repository || repository.startsWith("-")) {
    throw new Error("Usage: recover.ts REPOSITORY [TARGET [ID]]");
  }
  if (target && fs.existsSync(target)) throw new Error(`${target} exists. Name a folder that does not.`);
  const reader = new Reader(repository, await unlock(repository));
  const snapshots = reader.snapshots();
  if (!target) {
    for (const { id, time, name, partial } of snapshots) {
      console.log(printable(`${id}  ${time}  ${name}${partial ? "  (partial)" : ""}`));
    }
    return;
  }
  const { root, source } = choose(snapshots, prefix);
  reader.readTables();
  new Writer(reader, /^([a-z]:[\\/]|[\\/]{2})/i.test(source)).restore(root, target);
}

await recover(process.argv.slice(2)).catch((error) => {
  complain("Cannot recover", error);
  process.exitCode = 1;
});
