// One SFTP session, through one ssh process. Requests do not wait for each other, which hides the link's delay.
import { setImmediate } from "node:timers";
import { type Bytes, concat, KiB, MiB, release } from "../../base/buffers.ts";
import type { Conversation } from "../../base/child_process.ts";
import { Slots } from "../../base/concurrency.ts";
import { printable } from "../../base/text.ts";
import { NetworkFailure, Watchdog } from "../net/pacing.ts";
import {
  attributeFields,
  BadReply,
  encodePacket,
  type Field,
  PACKET,
  Packet,
  PacketSplitter,
  type RemoteStat,
  SftpRefusal,
  STATUS,
  unlessRefused,
} from "./packets.ts";

export type Handle = Uint8Array;
export const OPEN = { read: 1, write: 2, create: 2 | 8 | 32 };

export interface RemoteEntry extends RemoteStat {
  name: string;
}

export interface Disk {
  id: bigint;
  isFull: boolean;
}

/** Every server takes reads and writes of this size. */
export const SAFE_PIECE_BYTES = 32 * KiB;
const MAX_PIECE_BYTES = 128 * KiB;
/** A little over the 2 MiB that ssh has under way. More would only make small requests wait behind it. */
const WINDOW_BYTES = 3 * MiB;
const MAX_HANDLE_BYTES = 256;
const MAX_MESSAGE_LENGTH = 200;
/** File systems refuse writes a little before their last block. */
const FULL_BELOW_BYTES = 4 * MiB;
const NEVER = new AbortController().signal;

/** A request fails with an `SftpRefusal`, or with the reason why the session has ended. */
export class SftpSession {
  /** How long the server may be silent while a request waits. */
  stallMs = 0;
  /** The most bytes in one read or write. */
  pieceSize = SAFE_PIECE_BYTES;
  /** Each read or write takes a turn here. */
  window = new Slots(1);
  readonly #extensions = new Set<string>();
  readonly #waiting = new Map<number, PromiseWithResolvers<Packet>>();
  readonly #outbox: Bytes[] = [];
  #nextId = 1;
  #hasGreeted = false;
  #watchdog?: Watchdog;
  #end?: { reason: unknown; done: Promise<void> };

  /** `explainEnd` is called if ssh ends by itself. */
  constructor(private readonly ssh: Conversation, explainEnd: () => Promise<Error>) {
    this.#receive().then(explainEnd).then((reason) => this.end(reason), (error) => this.end(error));
  }

  get hasEnded(): boolean {
    return this.#end !== undefined;
  }

  async greet(limitMs: number): Promise<void> {
    this.stallMs = limitMs;
    const reply = await this.#send(0, encodePacket(PACKET.init, [3]));
    if (reply.type !== PACKET.version || reply.uint32() !== 3) {
      throw new BadReply("does not speak version 3 of SFTP");
    }
    for (; reply.hasMore; reply.bytes()) this.#extensions.add(reply.text());
    const limits = await unlessRefused(this.#extended("limits", [], PACKET.extendedReply));
    if (limits) {
      limits.uint64();
      // A limit of 0 means that there is none.
      const sizes = [limits.uint64(), limits.uint64()].map((size) => Number(size) || Infinity);
      this.pieceSize = Math.max(SAFE_PIECE_BYTES, Math.min(MAX_PIECE_BYTES, ...sizes));
    }
    this.window = new Slots(Math.ceil(WINDOW_BYTES / this.pieceSize));
  }

  /** Resolves once ssh has gone. */
  end(reason: unknown): Promise<void> {
    if (this.#end) return this.#end.done;
    this.#end = { reason, done: this.ssh.end(this.#hasGreeted && !(reason instanceof NetworkFailure)) };
    for (const { reject } of this.#waiting.values()) reject(reason);
    this.#waiting.clear();
    this.#watchdog?.[Symbol.dispose]();
    return this.#end.done;
  }

  async open(path: string, flags: number, mode?: number): Promise<Handle> {
    return handleIn(await this.#ask(PACKET.open, [path, flags, ...attributeFields({ mode })], PACKET.handle));
  }

  async openFolder(path: string): Promise<Handle> {
    return handleIn(await this.#ask(PACKET.opendir, [path], PACKET.handle));
  }

  async close(handle: Handle): Promise<void> {
    await this.#ask(PACKET.close, [handle]);
  }

  /** Closes a handle whose fate does not matter, without the wait. */
  drop(handle: Handle): void {
    this.close(handle).catch(() => {});
  }

  /** Fills `target`, and returns its length, or less where the file ends. */
  async read(handle: Handle, offset: number, target: Uint8Array): Promise<number> {
    let done = 0;
    while (done < target.length) {
      const request = this.#ask(
        PACKET.read,
        [handle, BigInt(offset + done), target.length - done],
        PACKET.data,
      );
      const bytes = (await unlessRefused(request, STATUS.end))?.bytes();
      if (!bytes) break;
      if (bytes.length === 0 || bytes.length > target.length - done) {
        throw new BadReply("sent other bytes than were asked for");
      }
      target.set(bytes, done);
      done += bytes.length;
      release(bytes as Bytes);
    }
    return done;
  }

  async write(handle: Handle, offset: number, bytes: Uint8Array): Promise<void> {
    await this.#ask(PACKET.write, [handle, BigInt(offset), bytes]);
  }

  /** Returns the next entries of a folder, or undefined at its end. */
  async readFolder(handle: Handle): Promise<RemoteEntry[] | undefined> {
    const reply = await unlessRefused(this.#ask(PACKET.readdir, [handle], PACKET.names), STATUS.end);
    if (!reply) return undefined;
    const entries: RemoteEntry[] = [];
    for (let left = reply.uint32(); left > 0; left--) {
      const [name] = [reply.text(), reply.bytes()];
      entries.push({ name, ...reply.attributes() });
    }
    return entries;
  }

  /** Returns undefined where there is nothing. */
  async stat(path: string, how: "stat" | "lstat" = "stat"): Promise<RemoteStat | undefined> {
    return (await unlessRefused(this.#ask(PACKET[how], [path], PACKET.attributes), STATUS.missing))
      ?.attributes();
  }

  async statOpen(handle: Handle): Promise<RemoteStat> {
    return (await this.#ask(PACKET.fstat, [handle], PACKET.attributes)).attributes();
  }

  async change(file: string | Handle, attributes: RemoteStat): Promise<void> {
    const type = typeof file === "string" ? PACKET.setstat : PACKET.fsetstat;
    await this.#ask(type, [file, ...attributeFields(attributes)]);
  }

  /** Like `change`, but never through a symlink. */
  async changeItself(path: string, attributes: RemoteStat): Promise<void> {
    await this.#extended("lsetstat", [path, ...attributeFields(attributes)]);
  }

  async makeFolder(path: string, mode: number): Promise<void> {
    await this.#ask(PACKET.mkdir, [path, ...attributeFields({ mode })]);
  }

  /** Succeeds if it is gone already. */
  async remove(path: string, how: "remove" | "rmdir" = "remove"): Promise<void> {
    await unlessRefused(this.#ask(PACKET[how], [path]), STATUS.missing);
  }

  async rename(path: string, target: string): Promise<void> {
    await this.#ask(PACKET.rename, [path, target]);
  }

  async link(path: string, target: string): Promise<void> {
    await this.#extended("hardlink", [path, target]);
  }

  /** Returns false where the server or its file system cannot sync. */
  async sync(handle: Handle): Promise<boolean> {
    return !!await unlessRefused(this.#extended("fsync", [handle]), STATUS.unsupported, STATUS.invalid);
  }

  /** Returns undefined where the server does not tell. */
  async disk(path: string): Promise<Disk | undefined> {
    const reply = await unlessRefused(this.#extended("statvfs", [path], PACKET.extendedReply));
    if (!reply) return undefined;
    const [, blockSize, blocks, , freeBlocks, files, , freeFiles, id] = Array.from(
      { length: 9 },
      () => reply.uint64(),
    );
    return {
      id,
      isFull: blocks > 0 && freeBlocks * blockSize < FULL_BELOW_BYTES || files > 0 && freeFiles === 0n,
    };
  }

  #extended(name: string, fields: Field[], expected?: number): Promise<Packet> {
    const fullName = `${name}@openssh.com`;
    return this.#extensions.has(fullName)
      ? this.#ask(PACKET.extended, [fullName, ...fields], expected)
      : Promise.reject(new SftpRefusal(STATUS.unsupported, `No ${name}`, PACKET.extended));
  }

  async #ask(type: number, fields: Field[], expected: number = PACKET.status): Promise<Packet> {
    const id = this.#nextId;
    this.#nextId = id % 0xffff_ffff + 1;
    const reply = await this.#send(id, encodePacket(type, [id, ...fields]));
    const status = reply.type === PACKET.status ? reply.uint32() : STATUS.ok;
    if (status !== STATUS.ok) {
      const message = reply.hasMore ? printable(reply.text().slice(0, MAX_MESSAGE_LENGTH)) : "";
      throw new SftpRefusal(status, message || `Status ${status}`, type);
    }
    if (reply.type !== expected) throw new BadReply("sent a reply of the wrong kind");
    return reply;
  }

  #send(id: number, packet: Bytes): Promise<Packet> {
    if (this.#end) return Promise.reject(this.#end.reason);
    const reply = Promise.withResolvers<Packet>();
    if (this.#waiting.set(id, reply).size === 1) {
      const watchdog = this.#watchdog = new Watchdog(this.stallMs, NEVER);
      watchdog.fired.catch((reason) => reason instanceof NetworkFailure ? this.end(reason) : undefined);
    }
    if (this.#outbox.push(packet) === 1) setImmediate(() => this.#flush());
    return reply.promise;
  }

  /** Requests go out together, because ssh's socket holds a small write back until the last one is answered. */
  #flush(): void {
    const packets = this.#outbox.splice(0);
    const bytes = concat(packets);
    packets.forEach(release);
    // If ssh has gone, the end of its output tells why.
    this.ssh.write(bytes).then(() => release(bytes), () => {});
  }

  async #receive(): Promise<void> {
    const splitter = new PacketSplitter();
    let bytes = await this.ssh.read();
    // A packet starts with its length, whose first byte is 0.
    if (bytes?.[0]) {
      throw new BadReply(
        "sent text in place of SFTP. Its login scripts, such as .bashrc, must print nothing",
      );
    }
    for (; bytes; bytes = await this.ssh.read()) {
      this.#watchdog?.feed();
      for (const packet of splitter.add(bytes)) this.#deliver(new Packet(packet));
    }
  }

  #deliver(reply: Packet): void {
    // The greeting alone has no id.
    const id = this.#hasGreeted ? reply.uint32() : 0;
    this.#hasGreeted = true;
    const request = this.#waiting.get(id);
    if (!request) throw new BadReply("answered a request that was not made");
    this.#waiting.delete(id);
    if (this.#waiting.size === 0) this.#watchdog?.[Symbol.dispose]();
    request.resolve(reply);
  }
}

function handleIn(reply: Packet): Handle {
  const handle = reply.bytes();
  if (handle.length > MAX_HANDLE_BYTES) {
    throw new BadReply(`sent a handle of more than ${MAX_HANDLE_BYTES} bytes`);
  }
  return handle;
}
