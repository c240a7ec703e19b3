// Runs firn on Linux as if on Windows or macOS (FOREIGN_SYSTEM), by giving the answers that Deno gives there.
// A file's first word says what else it is to seem: "placeholder" or "deduplicated". Each placeholder that is
// opened is noted in the file that FOREIGN_DOWNLOADS names.
import { Buffer } from "node:buffer";
import fs from "node:fs";

const system = Deno.env.get("FOREIGN_SYSTEM");
const real = { ...fs };
const realDeno = { ...Deno };
Object.assign(Deno, { build: { ...Deno.build, os: system } });

globalThis.Worker = class extends Worker {
  constructor(entry, options) {
    super(import.meta.url, { ...options, name: entry });
  }
};

function firstWord(path) {
  const stats = real.lstatSync(path, { throwIfNoEntry: false });
  return stats?.isFile() && stats.size < 1000 ? real.readFileSync(path, "utf8").split(" ")[0] : "";
}

function refuse(message, code) {
  throw Object.assign(new Error(message), { code });
}

const deny = () => refuse("Zugriff verweigert (os error 5)", "EPERM");

/** The Linux path for one given to a call that takes a long path only with a prefix. */
function shortOrPrefixed(path) {
  if (path.startsWith("\\\\?\\")) return path.slice(4).replaceAll("\\", "/");
  return path.length < 260 ? path : refuse("Pfad nicht gefunden (os error 3)", "ENOENT");
}

const LIBRARIES = {
  "kernel32.dll": {
    GetFileAttributesW(name) {
      const word = firstWord(shortOrPrefixed(Buffer.from(name).toString("utf16le").slice(0, -1)));
      return word === "placeholder" ? 0x401620 : word === "deduplicated" ? 0x620 : 0x20;
    },
  },
  "/usr/lib/libSystem.B.dylib": {
    getattrlist(name, _wanted, answer) {
      answer.set([8, firstWord(name.toString().slice(0, -1)) === "placeholder" ? 0x40000020 : 0x20]);
      return 0;
    },
    sync_volume_np: () => Number(Deno.env.get("FOREIGN_SYNC_ERRNO") ?? 0),
    strerror: (code) =>
      realDeno.dlopen("libc.so.6", { strerror: { parameters: ["i32"], result: "pointer" } }).symbols.strerror(
        code,
      ),
  },
};
// The calls that macOS shares with Linux go to the real C library.
Deno.dlopen = (name, symbols) =>
  Object.keys(symbols).every((call) => call in (LIBRARIES[name] ?? {}))
    ? { symbols: LIBRARIES[name], close() {} }
    : realDeno.dlopen("libc.so.6", symbols);

const leadsToFolder = (path) => real.statSync(path, { throwIfNoEntry: false })?.isDirectory();

function foreignStats(stats, path) {
  if (!stats) return stats;
  const like = typeof stats.mode === "bigint" ? BigInt : Number;
  const set = (fields) =>
    Object.entries(fields).forEach(([key, value]) => Object.defineProperty(stats, key, { value }));
  const isAbsent = ["placeholder", "deduplicated"].includes(firstWord(path));
  if (isAbsent) set({ blocks: like(0) });
  if (system !== "windows") return stats;
  const isLink = stats.isSymbolicLink();
  const isFolder = stats.isDirectory() || (isLink && leadsToFolder(path));
  set({
    mode: like((isFolder ? 0o040000 : 0o100000) | (Number(stats.mode) & 0o200 ? 0o666 : 0o444)),
    uid: like(0),
    gid: like(0),
    // The worst that rounding can do.
    ino: like(2 ** 60),
    isSymbolicLink: () => isLink || isAbsent || path.endsWith("/OneDrive"),
  });
  return stats;
}

const opened = new Map();
const written = new Set();

fs.lstatSync = (path, options) => foreignStats(real.lstatSync(path, options), path);
fs.fstatSync = (descriptor, options) =>
  foreignStats(real.fstatSync(descriptor, options), opened.get(descriptor));
fs.openSync = (path, ...rest) => {
  if (firstWord(path) === "placeholder") real.appendFileSync(Deno.env.get("FOREIGN_DOWNLOADS"), `${path}\n`);
  const descriptor = real.openSync(path, ...rest);
  opened.set(descriptor, path);
  return descriptor;
};

if (system === "windows") {
  Object.assign(Deno, { uid: () => null, gid: () => null });
  const refuseReadOnly = (path) => {
    const stats = real.lstatSync(path, { throwIfNoEntry: false });
    if (stats?.isFile() && (stats.mode & 0o200) === 0) deny();
  };
  fs.chmodSync = (path, mode) => real.chmodSync(shortOrPrefixed(path), mode & 0o200 ? 0o644 : 0o444);
  fs.lutimesSync = (path, ...times) => (refuseReadOnly(path), real.lutimesSync(path, ...times));
  fs.unlinkSync = (path) => (refuseReadOnly(path), real.unlinkSync(path));
  fs.renameSync = (from, to) => {
    refuseReadOnly(to);
    if (leadsToFolder(to)) deny();
    real.renameSync(from, to);
  };
  fs.writeSync = (descriptor, ...rest) => (written.add(descriptor), real.writeSync(descriptor, ...rest));
  fs.closeSync = (descriptor) => {
    if (written.delete(descriptor) && opened.has(descriptor)) {
      real.futimesSync(descriptor, new Date(), new Date());
    }
    opened.delete(descriptor);
    real.closeSync(descriptor);
  };
  const failure = Deno.env.get("FOREIGN_SYNC_ERROR");
  if (failure) {
    Deno.FsFile.prototype.sync = () => Promise.reject(new Error(`Übersetzt. (os error ${failure})`));
  }
  Deno.symlinkSync = (target, path, { type }) => {
    if (type !== "junction" && Deno.env.has("FOREIGN_NO_SYMLINKS")) refuse("Recht fehlt (os error 1314)");
    realDeno.symlinkSync(target.replaceAll("\\", "/"), path);
  };
}

const program = "WorkerGlobalScope" in globalThis ? self.name : Deno.env.get("FOREIGN_PROGRAM");
// The bundle's workers get a message at once, which would be lost during an `await`.
if (program.startsWith("data:")) new Function(decodeURIComponent(program.split(",")[1]))();
else await import(program);
