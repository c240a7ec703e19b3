import { formatCount } from "../../counting.ts";
import { formatBytes, formatDuration } from "../text.ts";

export interface Progress {
  phase: string;
  files?: number;
  /** The bytes of work done in this phase, from which the rate follows. */
  bytes?: number;
  /** Set once they are known. */
  totalFiles?: number;
  totalBytes?: number;
}

const RATE_WINDOW_MS = 30_000;

/** Turns readings of a job's progress into one line, with the recent rate and the time left. */
export class ProgressMeter {
  #samples: { at: number; bytes: number }[] = [];

  line({ phase, files, bytes, totalFiles, totalBytes }: Progress, now: number): string {
    const of = (done: number, total: number | undefined, format: (value: number) => string): string =>
      total === undefined ? format(done) : `${format(done)} of ${format(Math.max(done, total))}`;
    const parts = files === undefined ? [] : [`${of(files, totalFiles, formatCount)} files`];
    if (bytes !== undefined) {
      parts.push(of(bytes, totalBytes, formatBytes));
      const rate = this.#rate(bytes, now);
      if (rate > 0) parts.push(`${formatBytes(rate)}/s`);
      if (rate > 0 && totalBytes !== undefined && totalBytes > bytes) {
        parts.push(`ETA ${formatDuration((totalBytes - bytes) / rate * 1000)}`);
      }
    }
    return parts.length === 0 ? `${phase}…` : `${phase}: ${parts.join(", ")}`;
  }

  #rate(bytes: number, now: number): number {
    if (bytes < (this.#samples.at(-1)?.bytes ?? 0)) this.#samples = [];
    this.#samples.push({ at: now, bytes });
    while (this.#samples.length > 2 && now - this.#samples[1].at > RATE_WINDOW_MS) this.#samples.shift();
    const [first] = this.#samples;
    return now === first.at ? 0 : (bytes - first.bytes) / (now - first.at) * 1000;
  }
}
