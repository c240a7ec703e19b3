// A repository as a read-only folder, on Linux. This file answers the kernel's requests:
//
//   device.ts (the mount) → serve.ts (with protocol.ts) → mounted_tree.ts → catalog.ts, for backups and dates
//                                                                         → listings.ts, for a snapshot's folders
//
// File content comes from `RandomAccessReader`, which never starts a rehydration. Nothing here may touch
// the mount itself: this thread would wait for its own answer.
import { Buffer } from "node:buffer";
import { constants } from "node:os";
import { concat, viewOf } from "../../base/buffers.ts";
import { yieldToEvents } from "../../base/stages.ts";
import { nameAt } from "../../files/linux/libc.ts";
import { nameToBytes } from "../../files/names.ts";
import type { FuseDevice } from "./device.ts";
import type { MountedTree } from "./mounted_tree.ts";
import { getNumber, MAX_REQUEST_BYTES, OPERATION, Reply, REQUEST_HEADER_BYTES } from "./protocol.ts";

const { EINTR, EIO, ENODATA, ENOENT, ENOSYS, ERANGE } = constants.errno;

/** Signals and the store's answers come in only between two stretches of work. */
const STRETCH_MS = 5;

/** An errno, or what writes the reply. */
type Answer = number | ((reply: Reply) => void);

export interface ServeOptions {
  signal: AbortSignal;
  checksAcls: boolean;
  /** Hears why a request for this node was answered with an I/O error. */
  onFailure(node: number, error: unknown): void;
}

/** A program first asks how long an extended attribute is, by offering no room. */
function extended(value: Uint8Array, room: number): Answer {
  if (room === 0) return (reply) => reply.size(value.length);
  return value.length > room ? ERANGE : (reply) => reply.data(value);
}

export class FuseServer {
  readonly #request = new Uint8Array(MAX_REQUEST_BYTES);
  readonly #header = viewOf(this.#request);
  readonly #body = viewOf(this.#request.subarray(REQUEST_HEADER_BYTES));
  readonly #reply = new Reply();
  /** The requests that still await their reply. */
  readonly #unanswered = new Set<bigint>();
  #working = 0;
  #wake = (): void => {};

  constructor(
    private readonly device: FuseDevice,
    private readonly tree: MountedTree,
    private readonly options: ServeOptions,
  ) {}

  /** Answers until the signal comes, or someone unmounts the folder. */
  async run(): Promise<void> {
    const { device, options: { signal } } = this;
    try {
      for (let since = performance.now(); !signal.aborted;) {
        const length = device.read(this.#request);
        if (length === "unmounted") return;
        if (length > 0) this.#take();
        // Most requests are answered from memory, before the event loop turns.
        if (this.#working > 0) await this.#untilIdle();
        else if (length === 0 && !device.hasRequestSoon()) await device.wait();
        if (length === 0 && this.#working > 0) await this.#untilIdle(device.wait());
        if (performance.now() - since < STRETCH_MS) continue;
        await yieldToEvents();
        since = performance.now();
      }
    } finally {
      this.#unanswered.clear();
    }
  }

  /** Waits for the reads that were under way when `run` ended. */
  async settled(): Promise<void> {
    while (this.#working > 0) await new Promise<void>((resolve) => this.#wake = resolve);
  }

  /** Waits until all requests are answered, but no longer than for `limit`, or else one turn of the event loop. */
  async #untilIdle(limit?: Promise<void>): Promise<void> {
    const { promise, resolve } = Promise.withResolvers<void>();
    this.#wake = resolve;
    const turn = limit ? void limit.then(resolve) : setImmediate(resolve);
    await promise;
    clearImmediate(turn);
  }

  #take(): void {
    const operation = this.#header.getUint32(4, true);
    if (operation === OPERATION.forget || operation === OPERATION.forgetMany) return;
    if (operation === OPERATION.interrupt) return this.#send(this.#body.getBigUint64(0, true), EINTR);
    const [unique, node] = [this.#header.getBigUint64(8, true), getNumber(this.#header, 16)];
    this.#unanswered.add(unique);
    this.#working++;
    this.#answer(operation, node).then((answer) => this.#send(unique, answer)).catch((error) => {
      this.#send(unique, EIO);
      this.options.onFailure(node, error);
    }).finally(() => --this.#working === 0 && this.#wake());
  }

  #send(unique: bigint, answer: Answer): void {
    if (!this.#unanswered.has(unique)) return;
    const reply = this.#reply;
    if (typeof answer === "number") reply.begin(unique, answer);
    else answer(reply.begin(unique));
    this.#unanswered.delete(unique);
    this.device.write(reply.bytes, reply.end());
  }

  /** The next request overwrites this one, so each case reads its arguments before it waits. */
  async #answer(operation: number, id: number): Promise<Answer> {
    const { tree } = this;
    const body = this.#body;
    const nameFrom = (start: number): string => nameAt(this.#request, REQUEST_HEADER_BYTES + start);
    switch (operation) {
      case OPERATION.init: {
        const offer = viewOf(this.#request.slice(REQUEST_HEADER_BYTES, REQUEST_HEADER_BYTES + 16));
        return (reply) => reply.init(offer, this.options.checksAcls);
      }
      case OPERATION.lookUp: {
        const node = await tree.lookUp(id, nameFrom(0));
        return node ? (reply) => reply.entry(node) : ENOENT;
      }
      case OPERATION.getAttributes: {
        const node = await tree.node(id);
        return (reply) => reply.attributes(node);
      }
      case OPERATION.readLink:
        return (reply) => reply.data(nameToBytes(tree.entry(id).target!));
      case OPERATION.read: {
        const bytes = await tree.read(id, getNumber(body, 8), body.getUint32(16, true));
        return (reply) => reply.data(bytes);
      }
      // The kernel could do without this one. But `fusermount3` tells a dead mount by opening its folder.
      case OPERATION.openFolder:
        return (reply) => reply.openedFolder(tree.isFixed(id));
      case OPERATION.readFolder: {
        const room = body.getUint32(16, true);
        const items = await tree.list(id, getNumber(body, 8), Math.ceil(room / 160));
        return (reply) => reply.folderItems(items, room);
      }
      case OPERATION.releaseFolder:
        return 0;
      case OPERATION.getExtended: {
        const wanted = nameFrom(8);
        const pair = tree.entry(id).attributes?.find(([name]) => name === wanted);
        return pair ? extended(Buffer.from(pair[1], "base64"), body.getUint32(0, true)) : ENODATA;
      }
      case OPERATION.listExtended: {
        const names = tree.entry(id).attributes?.map(([name]) => nameToBytes(`${name}\0`)) ?? [];
        return extended(concat(names), body.getUint32(0, true));
      }
      case OPERATION.describeVolume:
        return (reply) => reply.volume();
      // After this answer to "open", the kernel opens and closes files without asking.
      default:
        return ENOSYS;
    }
  }
}
