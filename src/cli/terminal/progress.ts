import { KiB } from "../../base/buffers.ts";
import type { Progress } from "../../base/context.ts";
import { formatBytes, formatCount, formatDuration } from "../../base/text.ts";

const RATE_WINDOW_MS = 30_000;
/** Less than this is a few small blobs, which say nothing about the line. */
const TELLING_TRANSFER = 64 * KiB;

/** The recent readings of a growing count of bytes. */
class Pace {
  #samples: { at: number; bytes: number }[] = [];

  add(bytes: number, now: number): void {
    if (bytes === 0 || bytes < (this.#samples.at(-1)?.bytes ?? 0)) this.#samples = [];
    this.#samples.push({ at: now, bytes });
    while (this.#samples.length > 2 && now - this.#samples[1].at > RATE_WINDOW_MS) this.#samples.shift();
  }

  get recentBytes(): number {
    return this.#samples.length === 0 ? 0 : this.#samples.at(-1)!.bytes - this.#samples[0].bytes;
  }

  /** In bytes a second. */
  get rate(): number {
    return this.recentBytes && this.recentBytes / (this.#samples.at(-1)!.at - this.#samples[0].at) * 1000;
  }

  /**
   * Milliseconds until `total`, or 0 if there is no telling. Work that waits for the line comes `inBursts`, a
   * few blocks at a time, and the pause since the last burst is then no sign that it has slowed.
   */
  timeLeft(total = 0, inBursts = false): number {
    if (this.recentBytes === 0) return 0;
    const [first, last] = [this.#samples[0], this.#samples.at(-1)!];
    const { at } = inBursts ? this.#samples.find(({ bytes }) => bytes === last.bytes)! : last;
    return Math.max(0, (total - last.bytes) / this.recentBytes * (at - first.at) - (last.at - at));
  }
}

/** Turns readings of a job's progress into one line. The rate and the time left are those of the slower part. */
export class ProgressMeter {
  readonly #work = new Pace();
  readonly #transfer = new Pace();

  /** To fit into `width` it leaves out the files, and then the rate. */
  line(
    { phase, files, bytes, totalFiles, totalBytes, transfer }: Progress,
    now: number,
    width = Infinity,
  ): string {
    const of = (done: number, total: number | undefined, format: (value: number) => string): string =>
      total === undefined ? format(done) : `${format(done)} of ${format(Math.max(done, total))}`;
    this.#work.add(bytes ?? 0, now);
    this.#transfer.add(transfer?.bytes ?? 0, now);
    const isMoving = this.#transfer.recentBytes >= TELLING_TRANSFER;
    const forTransfer = isMoving ? this.#transfer.timeLeft(transfer?.totalBytes) : 0;
    // A download's total is known, and a slow disk holds it back too, so its own pace tells all.
    const downloadTells = transfer?.verb === "downloaded" && forTransfer > 0;
    const forWork = downloadTells ? 0 : this.#work.timeLeft(totalBytes, isMoving);
    const lineIsSlower = isMoving && forTransfer >= forWork;
    const { rate } = lineIsSlower ? this.#transfer : this.#work;
    const left = Math.max(forWork, forTransfer);

    const counted = files !== undefined && `${of(files, totalFiles, formatCount)} files`;
    const speed = rate > 0 && `${formatBytes(rate)}/s`;
    const moved = transfer && `${formatBytes(transfer.bytes)} ${transfer.verb}`;
    const parts = [
      counted,
      bytes !== undefined && of(bytes, totalBytes, formatBytes),
      ...lineIsSlower ? [moved, speed] : [speed, moved],
      left > 0 && `ETA ${formatDuration(left)}`,
    ].filter(Boolean);
    if (parts.length === 0) return `${phase}…`;
    const lines = [[], [counted], [counted, speed]]
      .map((spared: unknown[]) => `${phase}: ${parts.filter((part) => !spared.includes(part)).join(", ")}`);
    return lines.find(({ length }) => length <= width) ?? lines.at(-1)!;
  }
}
