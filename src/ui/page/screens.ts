// The screens, in the order of the menu. The first one that is offered is where the page opens.
import type { FunctionComponent } from "preact";
import type { PageSession } from "../routes/session.ts";
import type { Params } from "./address.ts";
import type { IconName } from "./components/icon.tsx";
import { BrowseScreen } from "./screens/browse/browse.tsx";
import { JobsScreen } from "./screens/jobs.tsx";
import { OverviewScreen } from "./screens/overview/overview.tsx";
import { SetupScreen } from "./screens/setup/setup.tsx";

export interface Screen {
  /** As in `#/jobs`. */
  name: string;
  title: string;
  icon: IconName;
  View: FunctionComponent<{ params: Params }>;
  /** Without it, the screen is always offered. */
  isOffered?(session: PageSession): boolean;
}

/** Until then there is nothing to show, and the page opens at Set up. */
function isSetUp({ hasConfig, repositories }: PageSession): boolean {
  return hasConfig || repositories.length > 0;
}

export const SCREENS: Screen[] = [
  { name: "overview", title: "Overview", icon: "overview", View: OverviewScreen, isOffered: isSetUp },
  {
    name: "browse",
    title: "Browse",
    icon: "folder",
    View: BrowseScreen,
    isOffered: ({ repositories }) => repositories.length > 0,
  },
  { name: "jobs", title: "Jobs", icon: "jobs", View: JobsScreen, isOffered: isSetUp },
  {
    name: "setup",
    title: "Set up",
    icon: "settings",
    View: SetupScreen,
    isOffered: ({ configPath }) => configPath !== undefined,
  },
];
