import type { VNode } from "preact";

const CIRCLE = "M12 3a9 9 0 1 0 0 18a9 9 0 0 0 0-18";

/** Strokes on a grid of 24 by 24. */
const PATHS = {
  overview: "M4 4h7v9H4zM15 4h5v5h-5zM15 13h5v7h-5zM4 17h7v3H4z",
  folder: "M3 7a2 2 0 0 1 2-2h4l2 2.5h8a2 2 0 0 1 2 2V17a2 2 0 0 1-2 2H5a2 2 0 0 1-2-2z",
  jobs: "M3 12h4l2.5-7l5 14l2.5-7h4",
  settings: "M4 7h9M17 7h3M4 17h3M11 17h9M15 5a2 2 0 1 0 0 4a2 2 0 0 0 0-4M9 15a2 2 0 1 0 0 4a2 2 0 0 0 0-4",
  file: "M6 3h8l4 4v14H6zM14 3v4h4",
  image: "M4 5h16v14H4zM4 16l5-5l4 4l2-2l5 4M15.5 9h.01",
  link: "M5 19v-4a6 6 0 0 1 6-6h8M15 5l4 4l-4 4",
  search: "M10.5 4a6.5 6.5 0 1 0 0 13a6.5 6.5 0 0 0 0-13M15.5 15.5L20 20",
  download: "M12 4v11M7.5 11l4.5 4.5l4.5-4.5M5 20h14",
  upload: "M12 16V5M7.5 9L12 4.5L16.5 9M5 20h14",
  restore: "M4 5v5h5M4.5 10A8 8 0 1 1 5 15.5",
  changes: "M8 4v8M4 8h8M13 18h7M18 5L6 20",
  good: `${CIRCLE}M8 12.5l2.8 2.8L16 9.5`,
  warn: "M12 4L2.5 20h19zM12 10v4.5M12 17.2h.01",
  bad: `${CIRCLE}M12 7.5V13M12 16.2h.01`,
  info: `${CIRCLE}M12 11v5.5M12 7.8h.01`,
  clock: `${CIRCLE}M12 7v5l3.5 2`,
  lock: "M5 11h14v9H5zM8 11V8a4 4 0 0 1 8 0v3",
  store: "M4 5h16v6H4zM4 13h16v6H4zM7.5 8h.01M7.5 16h.01",
  plus: "M12 5v14M5 12h14",
  close: "M6 6l12 12M18 6L6 18",
  right: "M9 6l6 6l-6 6",
  down: "M6 9l6 6l6-6",
  up: "M6 15l6-6l6 6",
};

export type IconName = keyof typeof PATHS;

export function Icon({ name }: { name: IconName }): VNode {
  return (
    <svg class={`icon icon-${name}`} viewBox="0 0 24 24" aria-hidden="true">
      <path d={PATHS[name]} />
    </svg>
  );
}
