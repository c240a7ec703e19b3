import type { VNode } from "preact";
import { useState } from "preact/hooks";
import { dateAndTime, dateOf, formatBytes } from "../words.ts";

type Point = { time: number; bytes: number };

/** A backup's size over time, from zero up. It takes two points or more, oldest first. */
export function SizeChart({ sizes }: { sizes: Point[] }): VNode {
  const [shown, setShown] = useState<Point>();
  const [first, last] = [sizes[0], sizes.at(-1)!];
  const most = Math.max(1, ...sizes.map(({ bytes }) => bytes));
  const x = ({ time }: Point): number => 100 * (time - first.time) / Math.max(1, last.time - first.time);
  const y = ({ bytes }: Point): number => 100 - 90 * bytes / most;
  const line = sizes.map((point) => `${x(point)},${y(point)}`).join(" ");
  const point = ({ clientX, currentTarget }: PointerEvent): void => {
    const { left, width } = (currentTarget as Element).getBoundingClientRect();
    const distance = (each: Point): number => Math.abs(x(each) - 100 * (clientX - left) / width);
    setShown(sizes.reduce((nearest, each) => distance(each) < distance(nearest) ? each : nearest));
  };
  const words = ({ time, bytes }: Point): string => `${formatBytes(bytes)} on ${dateOf(time)}`;
  return (
    <figure class="chart">
      <svg
        viewBox="0 0 100 100"
        preserveAspectRatio="none"
        role="img"
        aria-label={`Size: from ${words(first)} to ${words(last)}`}
        onPointerMove={point}
        onPointerLeave={() => setShown(undefined)}
      >
        <polygon points={`0,100 ${line} ${x(last)},100`} />
        <polyline points={line} />
        <path d={`M${x(shown ?? last)},${y(shown ?? last)}h0`} />
      </svg>
      <figcaption class="row spread">
        {shown ? <small>{dateAndTime(shown.time)}: {formatBytes(shown.bytes)}</small> : (
          <>
            <small>{words(first)}</small>
            <small>{words(last)}</small>
          </>
        )}
      </figcaption>
    </figure>
  );
}
