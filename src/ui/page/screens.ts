// The screens, in the order of the menu. The first one that is offered is where the page opens.
import type { FunctionComponent } from "preact";
import type { Session } from "../routes/session.ts";
import type { Params } from "./address.ts";
import type { IconName } from "./components/icon.tsx";
import { JobsScreen } from "./screens/jobs.tsx";

export interface Screen {
  /** As in `#/jobs`. */
  name: string;
  title: string;
  icon: IconName;
  View: FunctionComponent<{ params: Params }>;
  /** Without it, the screen is always offered. */
  isOffered?(session: Session): boolean;
}

export const SCREENS: Screen[] = [
  { name: "jobs", title: "Jobs", icon: "jobs", View: JobsScreen },
];
