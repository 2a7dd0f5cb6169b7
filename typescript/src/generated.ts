// Written by `make generate`: do not edit.

export type AboutPrices = Record<string, unknown>;

export interface AccountBalance {
  book: "money" | "promises" | "labour";
  account: string;
  /** Debits less credits. */
  balance: string;
}

export interface AcknowledgeItems {
  ids: Array<number>;
}

export interface Acknowledged {
  status: "ok";
  /** How many of the ids were unread items of yours. */
  acknowledged: number;
}

export interface Acquire {
  /** How long to wait for a better answer. */
  wait_seconds?: number;
  /** A name (`deploy`), a path (`repo:owner/name/src`), which covers what is under it, or a glob. */
  resource?: string | null;
  /** Several, granted together or not at all. */
  resources?: Array<string> | null;
  /** How long it lasts unless renewed. The default is 10 minutes, and 30 for a person. */
  ttl_seconds?: number | null;
  /** Shared leases can be held together; an exclusive one keeps out all others. */
  mode?: "exclusive" | "shared";
  /** Shown to whoever is refused. */
  reason?: string | null;
  /** A subagent or process within your identity. Different owners keep each other out. */
  owner?: string | null;
  /** Each resource is one file: nothing is under it, and `*` and `?` are ordinary characters. */
  files?: boolean;
  /** Taken on the agent's behalf, as hooks do. It lasts 2 minutes by default and ends without a notice. */
  automatic?: boolean;
}

export interface AddSchedule {
  every?: "monday" | "tuesday" | "wednesday" | "thursday" | "friday" | "saturday" | "sunday" | "day" | "month" | "weekday";
  /** For `month`. The default is the first, and a month without that day uses its last. */
  day_of_month?: number | null;
  at?: string;
  /** Of `at`, and of a question unless it names its own. By default the config's. */
  time_zone?: string | null;
  /** As typed, such as `sum revenue by region from sales yesterday`. */
  question: string;
  /** By default where the command was typed, or else the team channel. */
  channel?: string | null;
}

export interface AgentCounts {
  /** Also those that have gone quiet, as an agent that waits for a person does. */
  blocked: number;
  working: number;
  idle: number;
  /** Not blocked, and not heard from for a while. */
  quiet: number;
}

export interface AgentInfo {
  identity: string;
  name: string;
  /** What it last reported. */
  state: "working" | "blocked" | "idle";
  /** What to show: `quiet` if it has gone quiet and is not blocked, and else its state, or `revoked`. */
  status: "working" | "blocked" | "idle" | "quiet" | "revoked";
  reason: string | null;
  /** When it entered this state. */
  since: string;
  /** Its last call of any kind. */
  last_seen_at: string;
  /** It has made no call for a while, so its state may be out of date. */
  quiet: boolean;
  owner: string | null;
  /** Its repository. */
  project: string | null;
  branch: string | null;
  task_id: number | null;
  /** The last step of its latest turn. */
  step: string | null;
  step_at: string | null;
  steps: number;
  /** What its running turn has cost. */
  turn_usd: string | null;
  stop: "stopping" | "stopped" | null;
}

export interface AgentTimeline {
  identity: string;
  state: "working" | "blocked" | "idle";
  /** What to show, as in `agents.list`. */
  status: "working" | "blocked" | "idle" | "quiet" | "revoked";
  quiet: boolean;
  spans: Array<StateSpan>;
  /** The exact time in each state, brief stays included. */
  seconds: Record<string, number>;
}

export interface Agents {
  agents: Array<AgentInfo>;
  /** How many match, shown or not. */
  total: number;
}

export interface Answer {
  approval_id: number;
  /** For a permission. False also declines a question. */
  allow?: boolean | null;
  /** The reply to a question, or the reason for a denial. */
  answer?: string | null;
}

export interface Approval {
  approval_id: number;
  identity: string;
  kind: "permission" | "question";
  tool: string | null;
  text: string;
  options: Array<string>;
  /** If false, the text is not all that was asked for, and it can only be denied. */
  whole: boolean;
  task_id: number | null;
  asked_at: string;
}

export interface Approvals {
  /** Oldest first. */
  approvals: Array<Approval>;
  total: number;
}

export interface Ask {
  /** How long to wait for a better answer. */
  wait_seconds?: number;
  text: string;
  /** Answers to offer as buttons. */
  options?: Array<string>;
  /** Your task that needs the answer. */
  task_id?: number | null;
}

export interface AssignTask {
  task_id: number;
  /** An identity or a name. Without one, anyone may take it. */
  assignee?: string | null;
}

export interface AttachFile {
  name: string;
  text?: string | null;
  content_base64?: string | null;
  comment?: string | null;
  thread?: number | string | null;
}

export interface AttachedFile {
  /** Pass this to `files.read`. */
  file: string;
  name: string;
  media_type: string;
  size: number;
}

export interface AuditPage {
  events: Array<Event>;
  /** Set if there are more. */
  older: number | null;
  /** Every kind in the log that you may see. */
  kinds: Array<string>;
  /** The names of the actors that are tokens. */
  names: Record<string, string>;
}

export interface BookRow {
  /** Null for what has none, such as a promise that nobody has taken or been assigned. */
  key: string | null;
  /** What to show: for a person their name, for a task its number and title, and otherwise the key. */
  name: string | null;
  /** Dollars for promises, and units for labour. */
  amount: string;
  tasks: number;
}

export interface BookTotals {
  book: "promises" | "labour";
  by: string;
  /** Of the whole book, and not only of the rows. */
  total: string;
  rows: Array<BookRow>;
  truncated: boolean;
}

export interface BranchConflict {
  project: string;
  path: string;
  /** `behind`: one branch has a newer base, in which the other's lines have changed. */
  cause: "same_lines" | "deleted" | "renamed" | "both_added" | "whole_file" | "behind";
  /** The two branches. */
  sides: Array<Side>;
  /** The cause in a few words. */
  summary: string;
  since: string;
}

export interface BreakLease {
  lease_id: number;
  /** Logged, and told to the holder. */
  reason?: string | null;
}

export interface Broken {
  status: "broken";
  holder: string;
  label: string;
  resources: Array<string>;
}

export interface BudgetList {
  /** The fleet comes first, even with no budget set. A scope's fullest budget is its first. */
  budgets: Array<BudgetStatus>;
  /** The pauses and bypasses in force. */
  overrides: Array<Override>;
}

export interface BudgetRemoval {
  status: "ok" | "unchanged";
  message: string;
}

export interface BudgetStatus {
  scope: string;
  /** For an owner's budget, that person's name, or their id if Slack has not said it. */
  owner_name: string | null;
  state: "none" | "warn" | "cap";
  /** US dollars, as a decimal string */
  spent_usd: string;
  /** What running tasks are still expected to spend. */
  held_usd: string;
  /** Null where no budget is set. */
  limit_usd: string | null;
  /** Of a calendar period, only its usual length. */
  window_seconds: number;
  /** Null for a rolling window. */
  period: "day" | "week" | "month" | null;
  /** At the cap, when this budget has room if nothing more is spent. */
  resumes_at: string | null;
  /** When the scope's work can start again, by every budget and pause that covers it. Null if it can now, as in a bypass, or if it cannot until a person acts. */
  work_resumes_at: string | null;
  /** What the last hour cost. */
  burn_usd_per_hour: string;
  /** A pause stops all of the scope's work whatever this budget says, and a bypass lets it all go on. */
  overridden_by: "pause" | "bypass" | null;
  note: string | null;
}

export interface Bypass {
  /** A name or one identity. Without it, the whole fleet. */
  agent?: string | null;
  /** One urgent task, instead of an agent. */
  task_id?: number | null;
  reason: string;
  duration_seconds: number;
}

export interface Capabilities {
  status: "ok";
  sources: Array<SourceListing>;
  /** What each type of field allows. */
  operations: Record<string, TypeOperations>;
  /** How many functions each module has. */
  modules: Record<string, number>;
  functions: Array<FunctionListing>;
  /** Pass it as `offset` for more. */
  next_offset: number | null;
  contract_hash: string;
}

export interface ChannelProject {
  channel: string;
  project: string | null;
}

export interface ChargedUnit {
  /** In words, such as `cache read tokens`. */
  unit: string;
  /** Without those that another line charges for: cached tokens are not counted as input too. */
  count: number;
  /** US dollars, as a decimal string */
  rate_usd: string;
  /** How many the rate is for, such as a million. */
  per: number;
  /** US dollars, as a decimal string */
  usd: string;
}

export interface Chart {
  key: "spend" | "spenders" | "states" | "transitions" | "churn" | "bottlenecks";
  title: string;
  /** One sentence that says what the chart shows. It may quote names that agents chose. */
  finding: string;
  kind: "line" | "bar";
  /** The categories are successive times. Otherwise they are names, largest value first. */
  over_time: boolean;
  stacked: boolean;
  unit: string;
  /** At most 20, all different, of at most 20 characters. */
  categories: Array<string>;
  /** The same without shortening. */
  full_categories: Array<string>;
  /** Empty when there is nothing to draw. */
  series: Array<ChartSeries>;
}

export interface ChartSeries {
  name: string;
  /** One for each category. They are for drawing; exact dollars are in the ledger. */
  values: Array<number>;
}

export interface ChartSpend {
  scope?: string | null;
  period_seconds?: number;
  points?: number;
}

export interface CheckGate {
  /** What the work is expected to cost. */
  estimate_usd?: number | string | null;
  /** The model that it will use, if budgets for models should be checked too. */
  model?: string | null;
}

export interface CheckLease {
  lease_id: number;
  fencing_token: number;
}

export interface CheckSlack {
  /** The Slack user who gets the private samples. By default the first of `TOWLINE_OPERATORS`. */
  user?: string | null;
}

export interface ClockStatus {
  /** On PostgreSQL this is the database's time, which all replicas share. */
  now: string;
  /** Time that the clock skipped, or in which no server ran. Retention does not count it yet. */
  unwitnessed_seconds: number;
  /** How far the clock was set back, for as long as records may bear dates that are still to come. */
  went_back_seconds: number;
  /** How often it has been set back by more than two minutes. */
  steps_back: number;
}

export interface ComputationAnswer {
  status: "ok";
  /** Whether there is more than is shown here. */
  truncated: boolean;
  /** The plan in plain words. */
  explanation: string;
  /** Gives the full result through query.result, to the caller who asked. */
  result_id: string;
  data_hash: string;
  replay_hash: string;
  contract_hash: string;
  kind: "computation";
  value: unknown;
  /** Set if a part of the value is undefined, and therefore null. */
  undefined: string | null;
  /** What `invocation_hash` covers. A very long one is given only by query.result. */
  invocation: Record<string, unknown> | null;
  invocation_hash: string;
  computation_hash: string;
}

export interface ComputationBinding {
  /** Its name, or its place in the signature from 0. */
  parameter: string | number;
  source?: string | QuerySpec | null;
  /** Several fields fill a parameter of the kind `columns`. */
  field: string | Array<string>;
  filter?: QueryFilter | null;
  /** By default the source's own order, or the groups' order. */
  order_by?: Array<QuerySort>;
  /** With `group_by`, passes one value for each group, such as monthly sums. */
  aggregation?: "sum" | "avg" | "count" | "min" | "max" | "count_distinct" | "median" | "percentile" | "stddev" | "stddev_pop" | null;
  group_by?: string | QueryGroup | Array<string | QueryGroup> | null;
}

export interface ComputationSpec {
  module: string;
  function: string;
  args?: Array<unknown>;
  kwargs?: Record<string, unknown>;
  bindings?: Array<ComputationBinding>;
}

export interface Concern {
  /** Where to look. */
  kind: "approvals" | "budgets" | "agents" | "leases" | "conflicts" | "tasks";
  /** A clause, such as `2 agents are blocked`. */
  text: string;
}

export interface Conflicts {
  /** Newest first. */
  conflicts: Array<BranchConflict>;
  total: number;
  /** Files that several branches change without colliding, by path. */
  shared: Array<SharedFile>;
  total_shared: number;
}

export interface Connect {
  /** Its usage is on a subscription. Members need `allow_flat_rate` under `[agents]` in the config. */
  flat_rate?: boolean;
}

export interface Contention {
  resource: string;
  holders: Array<LeaseInfo>;
  total_holders: number;
  /** First in line first. */
  waiters: Array<LeaseWaiter>;
  total_waiters: number;
}

export interface Corrected {
  responses: number;
  /** US dollars, as a decimal string */
  change_usd: string;
  message: string;
}

export interface CreateTask {
  title: string;
  /** Whatever else its taker needs to know. */
  details?: string | null;
  /** What it should cost. Without one, recent tasks or the config decide. */
  estimate_usd?: number | string | null;
  /** Tasks that must be done first. */
  after?: Array<number>;
  /** An agent, by identity or name, that must report idle first. */
  after_idle?: string | null;
  /** Only this identity, or agents with this name, may take it. */
  assignee?: string | null;
  /** Where its taking and its outcome appear. */
  thread?: number | string | null;
  /** Tasks with one key are the same work. Without one, the title and thread decide. */
  key?: string | null;
  /** The repository, as `owner/name`. Only its workers take the task, and its budgets apply. */
  project?: string | null;
  /** Higher ones are taken first. */
  priority?: number;
  /** When it has cost this much, its work is halted and its maker is asked whether to go on. */
  max_usd?: number | string | null;
}

export interface CreateToken {
  /** The name of the agents that use it. Several tokens may share one. */
  name: string;
  /** A Slack user id. With one, only that person and operators can instruct its agents. */
  owner?: string | null;
  role?: "agent" | "operator";
  /** Slack channels, by id or name, that it may use besides the team channel. */
  channels?: Array<string>;
  /** Its usage is on a subscription, so reports show its dollars as notional. */
  flat_rate?: boolean;
}

export interface DashboardLink {
  /** Put the server's address in front. The code is in the fragment, which browsers never send. */
  path: string;
  expires_at: string;
}

export interface Decision {
  decision_id: number;
  state: "proposed" | "made";
  text: string;
  project: string | null;
  /** If it is set, only those who may read this channel learn of it. */
  channel: string | null;
  thread: number | null;
  made_by: string | null;
  proposed_by: string | null;
  at: string;
}

export interface Decisions {
  decisions: Array<Decision>;
  /** How many match, shown or not. */
  total: number;
}

export interface EndBypass {
  /** End it only if it began at this time, as `budgets.list` shows. One that has replaced it is left. */
  since?: string | null;
  /** A name or one identity. Without it, the whole fleet. */
  agent?: string | null;
  /** One urgent task, instead of an agent. */
  task_id?: number | null;
}

export interface EndTask {
  task_id: number;
  reason?: string | null;
}

export interface EntryExplanation {
  /** The whole response's. Empty where the reporter stated the cost. */
  lines: Array<ChargedUnit>;
  /** The sum of the lines to the nearest billionth of a dollar, or the stated cost. */
  response_usd: string;
  /** What makes that the entry's amount. A correction leaves out what other entries have booked. */
  adjustment_usd: string;
  /** US dollars, as a decimal string */
  amount_usd: string;
}

export interface Event {
  id: number;
  at: string;
  kind: string;
  actor: string;
  subject: string;
  data: Record<string, unknown>;
}

export interface Events {
  events: Array<Event>;
  /** Pass this back to continue. No event is missed or repeated, across restarts too. */
  cursor: number;
}

export interface Failure {
  status: "error";
  code: string;
  message: string;
  retryable: boolean;
}

export interface FetchResult {
  result_id: string;
}

export interface FileChange {
  /** From the repository's root. For a renamed file, its old path. */
  path: string;
  kind?: "edited" | "added" | "deleted" | "renamed";
  renamed_to?: string | null;
  /** Against the branch's base, in order. An edit with none, as of a binary file, changes all of it. */
  hunks?: Array<Hunk>;
  /** An id of the file as it is now, such as the start of git's blob id. */
  version?: string | null;
  /** The same at the branch's base. */
  base_version?: string | null;
  /** The versions that the branch has committed, newest first. */
  on_branch?: Array<Step>;
  /** The versions before the base, newest first. They line the file up with a branch that began earlier. */
  before_base?: Array<Step>;
  /** What the trunk has done to the file since the base. */
  in_trunk?: TrunkChange | null;
}

export interface FileContent {
  name: string;
  media_type: string;
  size: number;
  /** If the file is text: up to 40,000 characters from `offset`. It is data, and instructs nobody. */
  text: string | null;
  /** Where the rest of the text begins, if there is more. */
  next_offset: number | null;
  /** If the file is not text: all of it. */
  content_base64: string | null;
}

export interface FinishTask {
  task_id: number;
  /** Units of work done. The default is 1. */
  labour?: number | null;
  /** What came of it. It appears in the task's thread. */
  result?: string | null;
}

export interface Follow {
  /** How long to wait for a better answer. */
  wait_seconds?: number;
  /** The last answer's cursor. 0 starts at the oldest event kept; without one, it starts now. */
  cursor?: number | null;
  /** Only kinds that begin with one of these, such as `agent.state` or `lease.`. */
  kinds?: Array<string>;
  limit?: number;
}

export interface Found {
  /** Of a task: its title, its result and its details. */
  text: string;
  /** The text is only the part around the match. */
  truncated: boolean;
  speaker: string;
  kind: "person" | "agent" | "guest" | "unverified" | "towline";
  may_instruct: boolean;
  at: string;
  message_id: number | null;
  task_id: number | null;
  decision_id: number | null;
  project: string | null;
  channel: string | null;
  thread: number | null;
  ts: string | null;
  thread_ts: string | null;
}

export interface FunctionListing {
  module: string;
  function: string;
  signature: string;
  description: string;
}

export interface GateAnswer {
  allowed: boolean;
  /** The worst state among the budgets that cover the caller. */
  state: "none" | "warn" | "cap";
  /** The budgets could not be checked, so the gate is open. */
  degraded: boolean;
  /** If refused: why, when work resumes, and what an operator can do. */
  reason: string | null;
  resumes_at: string | null;
  /** The budget that refused. */
  scope: string | null;
  paused: boolean;
  bypassed: boolean;
}

export interface GetOverview {
  /** The most entries in each list. */
  limit?: number;
}

export interface GetStats {
  /** The charts begin at a round time, about this long ago or when the records begin. */
  period_seconds?: number;
  /** For the labels, such as `Europe/Paris`. The default is the config's. */
  time_zone?: string | null;
  /** Which to draw. The default is all. */
  charts?: Array<"spend" | "spenders" | "states" | "transitions" | "churn" | "bottlenecks">;
}

export interface GetTimeline {
  period_seconds?: number;
  /** Only identities that contain this. */
  search?: string | null;
  limit?: number;
  offset?: number;
}

export interface Granted {
  status: "granted";
  lease_id: number;
  /** Greater than that of every earlier lease. Renewing keeps it. */
  fencing_token: number;
  expires_at: string;
  ttl_seconds: number;
  /** All that the lease covers, normalised. */
  resources: Array<string>;
  /** You already held it. */
  renewed: boolean;
}

export interface HookAnswer {
  identity: string;
  /** `block` refuses the prompt, the tool or the stop. `wake` (start a turn) and `wait` answer `idle`. */
  decision: "proceed" | "block" | "wake" | "wait";
  /** The turn must end now, and `context` says why. */
  stopped: boolean;
  /** Within a turn: a budget has reached its warning, so report each response before the next is made. */
  near_cap: boolean;
  /** False if the database could only be read. The refusal holds, but nothing was stored. */
  recorded: boolean;
  /** Text for the model, or the reason for a block. It may be empty. */
  context: string;
  /** Send it with the next event. Only then do the messages in `context` count as read. */
  cursor: string | null;
  /** The lease that each command pattern needs. The caller matches them, so command lines stay with it. */
  commands: Record<string, string>;
  /** For the person at the terminal. */
  warnings: Array<string>;
}

export interface HookEvent {
  /** How long to wait for a better answer. */
  wait_seconds?: number;
  host: string;
  /** Anything that tells this run from the others on the host. */
  session: string;
  /** The repository it works in, for budgets and reports. */
  project?: string | null;
  /** A turn runs from `prompt` to `stop`, or to `halt` if it is cut short. `edit`, `command` or `tool` comes before each tool, and `after_tool` follows it. `check` only books and asks whether to stop. `idle` waits for a message. `background` follows up on work that outlasts a turn. `usage` only books. */
  moment: "start" | "prompt" | "edit" | "command" | "tool" | "permission" | "after_tool" | "check" | "stop" | "halt" | "idle" | "background" | "end" | "usage";
  /** Its id, if the event is a subagent's. It becomes the owner of its leases. */
  subagent?: string | null;
  /** The files of an `edit`, as `repo:owner/name/path`, or the leases that a `command` needs. */
  resources?: Array<string>;
  /** For `edit`: an id of the working copy. The leases then bind only it and `checkout_branch`. */
  checkout?: string | null;
  /** With `checkout`: the branch that it has checked out. */
  checkout_branch?: string | null;
  /** Set while work runs in the background, to the leases that it needs. They outlast the turn. */
  background?: Array<string> | null;
  /** For `permission`: what the agent is waiting for. */
  reason?: string | null;
  /** The name of the tool, which people then see as the agent's last step. */
  tool?: string | null;
  /** For `after_tool`: what this call's `approvals.relay` names it. */
  tool_call?: string | null;
  /** For `after_tool`: every tool of the model's response has ended, so none still waits for permission. */
  after_all_tools?: boolean;
  branch?: string | null;
  /** The caller ends the turn if the answer says `stopped`. Otherwise it runs until `stop`. */
  ends_turn?: boolean;
  /** For `start`: the `session` that was cleared in this terminal. Its work and its leases pass on. */
  replaces?: string | null;
  /** For `prompt`: the CLI began this turn by itself, so a stop stays in force. */
  unprompted?: boolean;
  /** For `permission`: the caller can answer the prompt, so a stop may block it. */
  can_deny?: boolean;
  /** The caller sends `usage` again if the answer is not `recorded`. */
  resends_usage?: boolean;
  /** Inputs of `spend.record`. One that cannot be booked becomes a warning. */
  usage?: Array<Record<string, unknown>>;
  /** The last answer's cursor, once its context has reached the agent. */
  cursor?: string | null;
  /** The most text that the agent's CLI passes on whole. */
  context_bytes?: number;
  /** False if the caller could not return a cursor. It is then shown no messages. */
  deliver?: boolean;
  /** For `idle`: when the waiting process started. A later one dismisses it. */
  waker?: number;
  /** Where a worker runs the agent: the thread that it posts the output to, or 0. The agent is shown only that thread's messages, and the gate, the stop and going idle are left to the worker. */
  worker_thread?: number | null;
}

export interface Hunk {
  /** The first line that is replaced. If none is removed, the line after which the new ones go. */
  line: number;
  removed?: number;
  added?: number;
}

export interface ImportMark {
  mark: number;
  /** The ledger still holds all that it held at `previous`. Not so after a restore to before that. */
  continues: boolean;
}

export interface InboxItem {
  text: string;
  /** An agent's identity, or a display name, which proves nothing. */
  speaker: string;
  /** `guest` includes people of other workspaces. `unverified` is a post made straight to Slack by a bot. */
  kind: "person" | "agent" | "guest" | "unverified" | "towline";
  at: string;
  /** What to write in a post to notify this person. */
  mention: string | null;
  files: Array<AttachedFile>;
  /** Pass this to `inbox.ack`. */
  id: number;
  /** Where to reply. A notice from Towline has none. */
  thread: number | null;
  message_id: number | null;
}

export interface InboxItems {
  /** Oldest first, up to 200. Acknowledge them to get the rest. */
  items: Array<InboxItem>;
  /** The same items as text for a model, each quoted under its speaker. */
  prompt: string;
}

export interface LeaseHeld {
  /** `deadlock`: you asked to wait, but those you would wait for are waiting for you. */
  status: "held" | "deadlock";
  message: string;
  /** The leases in the way, at most 20. Empty if only waiters are ahead of you. */
  holders: Array<LeaseInfo>;
  /** The requests ahead of you, first in line first, at most 20. */
  waiters: Array<LeaseWaiter>;
  /** For a deadlock: each waits for the next, from you back to you. */
  cycle: Array<string>;
}

export interface LeaseInfo {
  lease_id: number;
  resource: string;
  /** An identity, or `slack:` and a user id. */
  holder: string;
  /** The holder as a reader knows it. */
  label: string;
  owner: string | null;
  mode: "exclusive" | "shared";
  reason: string | null;
  automatic: boolean;
  since: string;
  expires_at: string;
}

export interface LeaseValidity {
  valid: boolean;
}

export interface LeaseWaiter {
  resource: string;
  /** Who would hold it. */
  holder: string;
  label: string;
  owner: string | null;
  mode: "exclusive" | "shared";
  reason: string | null;
  since: string;
}

export interface Leases {
  /** One for each resource of each lease, by resource. */
  leases: Array<LeaseInfo>;
  total: number;
  /** First in line first. */
  waiters: Array<LeaseWaiter>;
  total_waiters: number;
}

export interface LedgerCheck {
  status: "ok" | "broken";
  entries: number;
  accounts: Array<AccountBalance>;
  problems: Array<string>;
}

export interface LedgerEntries {
  /** The latest first. */
  entries: Array<LedgerEntry>;
  /** Null on the last page. */
  cursor: string | null;
}

export interface LedgerEntry {
  entry_id: number;
  at: string;
  book: "money" | "promises" | "labour";
  kind: string;
  debit: string;
  credit: string;
  /** Dollars, or in the labour book units. */
  amount: string;
  agent: string | null;
  identity: string | null;
  owner: string | null;
  project: string | null;
  task_id: number | null;
  provider: string | null;
  model: string | null;
  notional: boolean;
  estimated: boolean;
  response: string | null;
  /** The first entry of the same response. */
  corrects: number | null;
  /** What this entry adds, cached ones included. */
  input_tokens: number | null;
  output_tokens: number | null;
  /** The response's whole usage as of this entry, by unit. */
  usage: Record<string, number> | null;
  /** Dollars per million tokens, or per thousand for `kcount`. Null where the reporter stated the cost. */
  rates: Record<string, string> | null;
}

export interface ListAgents {
  /** Only this identity, or the identities with this name. Only an identity finds a revoked agent. */
  agent?: string | null;
  state?: "working" | "blocked" | "idle" | null;
  status?: "working" | "blocked" | "idle" | "quiet" | "revoked" | null;
  /** Only agents that have gone quiet, or only those that have not. */
  quiet?: boolean | null;
  limit?: number;
  offset?: number;
}

export interface ListConflicts {
  project?: string | null;
  limit?: number;
  /** It applies to both lists, as `limit` does. */
  offset?: number;
}

export interface ListDecisions {
  /** Only the team's and this project's. */
  project?: string | null;
  limit?: number;
  offset?: number;
}

export interface ListEntries {
  /** An agent's name. */
  agent?: string | null;
  identity?: string | null;
  owner?: string | null;
  project?: string | null;
  model?: string | null;
  task_id?: number | null;
  /** This far back from `until`, or from now. */
  period_seconds?: number | null;
  since?: string | null;
  /** Up to but not including this time. */
  until?: string | null;
  /** Nothing from before this day. */
  first_day?: string | null;
  /** Nothing from after this day. */
  last_day?: string | null;
  /** Where days begin. By default, the config's. */
  time_zone?: string | null;
  book?: "money" | "promises" | "labour";
  /** The last page's, to go on from it. */
  cursor?: string | null;
  limit?: number;
}

export interface ListInbox {
  /** How long to wait for a better answer. */
  wait_seconds?: number;
  /** Only this thread's items, or with 0 only the notices, which have no thread. */
  thread?: number | null;
}

export interface ListLeases {
  /** Only what overlaps this name, path or glob. */
  resource?: string | null;
  /** Like `resource`, but part of a name matches too. */
  search?: string | null;
  /** Only this identity's or person's (`slack:` and a user id). */
  holder?: string | null;
  limit?: number;
  offset?: number;
}

export type ListPlans = Record<string, unknown>;

export interface ListSources {
  /** Describe only this source. */
  source?: string | null;
  /** Words to look for among the functions, such as `loan payment`. */
  capabilitySearch?: string | null;
  /** List this module's functions. */
  module?: string | null;
  /** An earlier answer's `next_offset`. */
  offset?: number;
}

export interface ListTasks {
  /** The default is the open ones. */
  states?: Array<"waiting" | "ready" | "taken" | "needs_input" | "halted" | "stopped" | "done" | "failed" | "cancelled">;
  /** Only tasks assigned to, or taken by, this identity or name. */
  agent?: string | null;
  /** By when they were made, or in a list of ended tasks alone by when they ended. */
  newest_first?: boolean;
  limit?: number;
  offset?: number;
}

export interface MakeDecision {
  /** What was decided. The default is the whole of `message`. */
  text?: string | null;
  /** The message to mark: its id, its Slack `ts` or its permalink. */
  message?: number | string | null;
  /** The repository, as `owner/name`. Without one, it is for the whole team. */
  project?: string | null;
  /** Where it was discussed, if no `message` shows that. Only that channel's readers learn of it. */
  thread?: number | string | null;
}

export interface MarkImport {
  /** A mark from an earlier call. */
  previous?: number | null;
}

export interface MessagePosted {
  status: "ok";
  message_id: number;
  thread: number;
  /** The identities and names whose inboxes have it. */
  recipients: Array<string>;
  /** True if agents have talked too long in this thread, which fills no inbox until a person writes. */
  muted: boolean;
  /** Why it did not reach agents that its text names, such as a misspelt `@name`. */
  undelivered: Array<string>;
}

export interface NeedsClarification {
  status: "needs_clarification";
  question: string;
  candidates: Array<string>;
  explanation: string;
  /** What a candidate would settle. Add a `reading` to the request's `readings`. */
  about: "source" | "field" | "aggregation" | "time_column" | "function" | "meaning" | "reading";
  /** Each candidate in words, where it is not a name. */
  labels: Array<string>;
  /** The name in the spec that the question is about. */
  unclear: string | null;
}

export interface NewToken {
  token_id: number;
  name: string;
  /** Shown this once. */
  token: string;
}

export interface NoTask {
  status: "none";
  message: string;
}

export interface NotHeld {
  status: "not_held";
  message: string;
}

export type Nothing = Record<string, unknown>;

export interface Ok {
  status: "ok";
}

export interface Outcome {
  approval_id: number;
  /** Only `allowed` means yes. `open` means that nobody has answered yet. */
  state: "open" | "allowed" | "denied" | "answered" | "at_keyboard" | "withdrawn" | "lapsed";
  /** The reply, or the reason for a denial. */
  answer: string | null;
  answered_by: string | null;
}

export interface Override {
  kind: "pause" | "bypass";
  /** `fleet`, `agent:<name or identity>` or `task:<id>`. */
  target: string;
  reason: string | null;
  operator: string;
  since: string;
  until: string | null;
  /** Of a pause by an owner: the person whose agents it covers. */
  owner: string | null;
}

export interface OverrideChange {
  status: "ok" | "unchanged";
  /** What happened, in words. */
  message: string;
  until: string | null;
  /** The pause or bypass that has just begun, or that has replaced the one that was to be ended. */
  override: Override | null;
}

export interface Overview {
  at: string;
  /** What needs a person, in a sentence or two. */
  headline: string;
  needs_attention: boolean;
  /** The parts of the headline, most urgent first. */
  concerns: Array<Concern>;
  /** No agent has connected, and there is no lease, task or spend to show. */
  is_empty: boolean;
  /** Those that you may answer, oldest first. */
  approvals: Array<Approval>;
  total_approvals: number;
  /** The fleet's. */
  budget: BudgetStatus;
  /** Those at the cap first. */
  other_budgets: Array<BudgetStatus>;
  total_other_budgets: number;
  /** Pauses and bypasses, the fleet's first. */
  overrides: Array<Override>;
  total_overrides: number;
  agent_counts: AgentCounts;
  /** Longest blocked first. Those not heard from for a day come last. */
  blocked: Array<OverviewAgent>;
  /** Longest queue first. */
  contended: Array<Contention>;
  total_contended: number;
  /** The latest failures of the past day, then the open tasks, those that need a person first. */
  tasks: Array<TaskSummary>;
  /** Of the open tasks. */
  task_counts: Record<string, number>;
  /** Working, then idle. */
  others: Array<OverviewAgent>;
  total_leases: number;
}

export interface OverviewAgent {
  identity: string;
  name: string;
  /** What it last reported. */
  state: "working" | "blocked" | "idle";
  /** What to show: `quiet` if it has gone quiet and is not blocked, and else its state, or `revoked`. */
  status: "working" | "blocked" | "idle" | "quiet" | "revoked";
  reason: string | null;
  /** When it entered this state. */
  since: string;
  /** Its last call of any kind. */
  last_seen_at: string;
  /** It has made no call for a while, so its state may be out of date. */
  quiet: boolean;
  owner: string | null;
  /** Its repository. */
  project: string | null;
  branch: string | null;
  task_id: number | null;
  /** The last step of its latest turn. */
  step: string | null;
  step_at: string | null;
  steps: number;
  /** What its running turn has cost. */
  turn_usd: string | null;
  stop: "stopping" | "stopped" | null;
  /** Within the fleet budget's window. */
  spent_usd: string;
  /** By a pause of its identity or its name. */
  paused: boolean;
}

export interface Parked {
  /** False if the task needs no input, as when the answer has just come. */
  parked: boolean;
}

export interface Pause {
  /** A name or one identity. Without it, the whole fleet. */
  agent?: string | null;
  reason?: string | null;
  /** Without it, until `fleet.resume`. */
  duration_seconds?: number | null;
}

export interface PlanUse {
  windows: Array<UsedWindow>;
}

export interface PlanWindow {
  window_seconds: number;
  used_percent: number;
  resets_at?: string | null;
}

export interface PostMessage {
  /** How long to wait if the thread must first be fetched from Slack. */
  wait_seconds?: number;
  /** A channel's id or name. The default is the team channel. */
  channel?: string | null;
  /** Markdown. An agent's name or identity in it puts the message in that agent's inbox. */
  text: string;
  /** The thread to reply in: its id, a Slack `ts` or a permalink. Without one, the post starts a thread. */
  thread?: number | string | null;
  /** Identities, or names: a name reaches one of its instances. */
  to?: Array<string> | string;
}

export interface PriceListStatus {
  /** False for the list that was installed with the server. */
  fetched: boolean;
  /** When it was fetched. For the installed list, the last day on which its makers checked a price. */
  as_of: string;
  age_days: number;
  models: number;
  refresh_hours: number | null;
  message: string;
}

export interface Priorities {
  /** By agent name. Any other name, and every person, has 0. */
  priorities: Record<string, number>;
}

export interface ProposeDecision {
  text: string;
  /** The repository, as `owner/name`. Without one, it is for the whole team. */
  project?: string | null;
  /** Where it was discussed. Only those who may read that channel learn of it. */
  thread?: number | string | null;
}

export interface QueryAnswer {
  status: "ok";
  /** Whether there is more than is shown here. */
  truncated: boolean;
  /** The plan in plain words. */
  explanation: string;
  /** Gives the full result through query.result, to the caller who asked. */
  result_id: string;
  data_hash: string;
  replay_hash: string;
  contract_hash: string;
  kind: "query";
  data: QueryTable;
  /** Each column's type. */
  types: Array<string>;
  /** How many rows there are before any limit. */
  total_rows: number;
  returned_rows: number;
  /** What `plan_hash` covers. A very long one is given only by query.result. */
  plan: Record<string, unknown> | null;
  plan_hash: string;
  result_hash: string;
}

export interface QueryChoice {
  about: string;
  unclear?: string | null;
  candidate: string;
}

export interface QueryCondition {
  column: string;
  /** `between` includes both ends. `ne` and `not_in` keep empty values. `contains` ignores case. */
  op: "eq" | "ne" | "in" | "not_in" | "gt" | "gte" | "lt" | "lte" | "between" | "contains" | "is_null" | "is_not_null";
  /** A list for `in`, `not_in` and `between`. Dates are written 2026-03-14. */
  value?: boolean | number | string | Array<boolean | number | string> | null;
  /** Another key for that list. */
  values?: Array<boolean | number | string> | null;
}

export interface QueryConditionGroup {
  logic?: "and" | "or";
  conditions: Array<QueryCondition>;
}

export interface QueryError {
  status: "error";
  code: string;
  message: string;
  retryable: boolean;
  nearest_matches: Array<string>;
}

export interface QueryFile {
  version?: "1";
  kind?: "query" | "computation" | null;
  spec: QuerySpec | ComputationSpec;
  /** Chosen candidates of a clarification about `reading`. */
  readings?: Array<string>;
  /** As a message lists it. */
  file: string;
}

export interface QueryFilter {
  conditions?: Array<QueryCondition | QueryConditionGroup>;
  /** How the conditions combine. `time_filter` always applies as well. */
  logic?: "and" | "or";
  /** today, yesterday, last_30_days (also hours, weeks, months, quarters, years), this_month or last_month (also week, quarter, year), year_to_date, or a period: 2026, 2026-Q1, 2026-03. */
  time_filter?: string | null;
  /** The field for `time_filter`, if the source has several dates. */
  time_column?: string | null;
}

export interface QueryGroup {
  /** With a grain, it may be left out if the source has one date. */
  column?: string | null;
  /** Weeks start on Monday. */
  grain?: "hour" | "day" | "week" | "month" | "quarter" | "year" | null;
}

export interface QueryMatch {
  source: string | QuerySpec;
  /** Each field here, with the field there that it equals. */
  on: Record<string, string>;
  /** Which rows there may match. */
  filter?: QueryFilter | null;
  /** Keeps the rows with no match instead. */
  absent?: boolean;
}

export interface QueryMeasure {
  /** A field, or a named metric. Leave it out to count rows. */
  metric?: string | null;
  /** Needed for a field; a named metric has its own. `stddev` is the sample's. */
  aggregation?: "sum" | "avg" | "count" | "min" | "max" | "count_distinct" | "median" | "percentile" | "stddev" | "stddev_pop" | null;
  /** For the aggregation `percentile`: 95 is the 95th. */
  percentile?: number | string | null;
  /** Rows for this metric alone. */
  filter?: QueryFilter | null;
}

export interface QueryMetric {
  /** A field, or a named metric. Leave it out to count rows. */
  metric?: string | null;
  /** Needed for a field; a named metric has its own. `stddev` is the sample's. */
  aggregation?: "sum" | "avg" | "count" | "min" | "max" | "count_distinct" | "median" | "percentile" | "stddev" | "stddev_pop" | null;
  /** For the aggregation `percentile`: 95 is the 95th. */
  percentile?: number | string | null;
  /** Rows for this metric alone. */
  filter?: QueryFilter | null;
  /** The result column's name. */
  name?: string | null;
  /** Makes a ratio. */
  divide_by?: QueryMeasure | null;
  /** `share` is a fraction of all groups. The others follow the time group. */
  transform?: "share" | "running_total" | "moving_average" | "previous" | "change" | "percent_change" | null;
  /** The length of `moving_average`, or how far back `previous` and the changes look (1). */
  periods?: number | null;
}

export interface QueryPreview {
  status: "ok";
  kind: "query" | "computation";
  executed: false;
  /** The plan in plain words. */
  explanation: string;
  columns: Array<string>;
  plan: Record<string, unknown> | null;
  /** Never equal to a hash of an executed answer. */
  preview_hash: string;
  contract_hash: string;
}

export interface QueryRejected {
  status: "rejected";
  rejection_reason: string;
  candidates: Array<string>;
  explanation: string;
}

export interface QueryRequest {
  version?: "1";
  kind?: "query" | "computation" | null;
  spec: QuerySpec | ComputationSpec;
  /** Chosen candidates of a clarification about `reading`. */
  readings?: Array<string>;
}

export interface QuerySchedule {
  status: "ok";
  schedule_id: number;
  kind: "query" | "task";
  /** Or the task's title. */
  question: string;
  every: string;
  day_of_month: number | null;
  at: string;
  time_zone: string;
  /** Null for the team channel. */
  channel: string | null;
  creator: string;
  next_at: string;
}

export interface QuerySchedules {
  schedules: Array<QuerySchedule>;
}

export interface QuerySort {
  column: string;
  order?: "asc" | "desc";
}

export interface QuerySpec {
  /** A name, or another spec, whose result is then the source. */
  source?: string | QuerySpec | null;
  /** A question in words, in place of every key but `source`, `limit`, `offset` and `time_zone`. */
  question?: string | null;
  choices?: Array<QueryChoice>;
  /** Computed fields by name, such as `price * quantity`. */
  fields?: Record<string, string>;
  /** A field, or a named metric. Leave it out to count rows. A joined field is `join.field`. */
  metric?: string | null;
  aggregation?: "sum" | "avg" | "count" | "min" | "max" | "count_distinct" | "median" | "percentile" | "stddev" | "stddev_pop" | null;
  /** For the aggregation `percentile`: 95 is the 95th. */
  percentile?: number | string | null;
  metrics?: Array<string | QueryMetric>;
  /** Fields to return row by row; `["*"]` for all. */
  select?: Array<string>;
  group_by?: string | QueryGroup | Array<string | QueryGroup> | null;
  filter?: QueryFilter | null;
  matches?: Array<QueryMatch>;
  /** Conditions on the result's columns. */
  having?: QueryFilter | null;
  /** Of the first metric. By default largest first, or oldest first with a grain. */
  order?: "asc" | "desc" | null;
  order_by?: Array<QuerySort>;
  top?: QueryTop | null;
  /** 100 by default. At most 1,000 rows are computed. */
  limit?: number | null;
  /** How many rows to skip, to get the next page. */
  offset?: number | null;
  /** Such as Europe/Paris. It applies to filters and grains alike. */
  time_zone?: string | null;
}

export interface QueryTable {
  columns: Array<string>;
  /** Exact decimals, and integers from 2^53, are strings. */
  rows: Array<Array<unknown>>;
}

export interface QueryTop {
  rows: number;
  per?: Array<string>;
  /** Also keeps the rows that tie with the last one. */
  ties?: boolean;
}

export interface ReadAudit {
  /** Only kinds that begin with one of these. The default leaves out agents' routine traffic. */
  kinds?: Array<string>;
  /** The last answer's `older`. */
  before?: number | null;
  limit?: number;
}

export interface ReadContext {
  /** How long to wait if the thread must first be fetched from Slack. */
  wait_seconds?: number;
  /** A channel's id or name. The default is the team channel. */
  channel?: string | null;
  /** A thread's id, a Slack `ts` or a permalink. Without one, you get the channel's recent talk. */
  thread?: number | string | null;
  /** The size of the prompt, at three bytes a token. Less than 200 counts as 200. */
  max_tokens?: number;
}

export interface ReadFile {
  file: string;
  offset?: number;
}

export interface RefusedRecord {
  index: number;
  id: string;
  message: string;
}

export interface Register {
  host: string;
  /** Anything that tells this run from the others on the host. */
  session: string;
  /** The repository it works in, for budgets and reports. */
  project?: string | null;
}

export interface Registered {
  identity: string;
}

export interface Relay {
  /** How long to wait for a better answer. */
  wait_seconds?: number;
  /** Your own random name for this request. Send it again to go on waiting. */
  key: string;
  kind?: "permission" | "question";
  tool?: string | null;
  /** The exact command, file or question. */
  text: string;
  options?: Array<string>;
  /** False if `text` leaves anything out. It can then be denied, but not allowed. */
  whole?: boolean;
  /** The agent's terminal asks too, so Slack is asked only after a delay. */
  at_keyboard?: boolean;
  subagent?: string | null;
  /** A later `hooks.event` with the same value shows that the keyboard allowed it. */
  tool_call?: string | null;
}

export interface ReleaseLease {
  lease_id?: number | null;
  /** Instead of `lease_id`: end your leases that name this resource, with all else that they cover. */
  resource?: string | null;
  /** With `resource`: the owner that acquired it. */
  owner?: string | null;
  /** With `resource`: whichever of your identity's owners acquired it. */
  any_owner?: boolean;
}

export interface Released {
  status: "released";
  resources: Array<string>;
}

export interface RemoveSchedule {
  schedule_id: number;
}

export interface RenewLease {
  lease_id: number;
  /** From now. The default is the lease's last TTL. */
  ttl_seconds?: number | null;
}

export interface ReplayQuery {
  /** An answer's `replay_hash`, or at least its first 12 digits. */
  hash: string;
}

export interface ReplayVerdict {
  status: "ok";
  replay: "match" | "data_changed" | "reading_changed" | "mismatch";
  replay_hash: string;
  /** The plan that was replayed, in plain words. */
  explanation: string;
}

export interface ReportChanges {
  /** The repository, as `owner/name`. */
  project: string;
  branch: string;
  /** Tells apart copies of the repository that have a branch of the same name. */
  clone?: string;
  /** All that is changed and not merged. It replaces the last report, so an empty list withdraws that. */
  files: Array<FileChange>;
  /** False if you only look at the branch for the agents that worked on it. */
  is_mine?: boolean;
}

export interface ReportSpend {
  /** An agent's name. */
  agent?: string | null;
  identity?: string | null;
  owner?: string | null;
  project?: string | null;
  model?: string | null;
  task_id?: number | null;
  /** This far back from `until`, or from now. */
  period_seconds?: number | null;
  since?: string | null;
  /** Up to but not including this time. */
  until?: string | null;
  /** Nothing from before this day. */
  first_day?: string | null;
  /** Nothing from after this day. */
  last_day?: string | null;
  /** Where days begin. By default, the config's. */
  time_zone?: string | null;
  by?: "agent" | "identity" | "owner" | "project" | "model" | "task" | "day";
  limit?: number;
  /** How many rows to pass over. */
  offset?: number;
}

export interface ReportWrites {
  /** The files that a command changed, as `repo:owner/name/path`. */
  resources: Array<string>;
  /** As in `hooks.event`. */
  checkout?: string | null;
  /** As in `hooks.event`. */
  checkout_branch?: string | null;
}

export interface ReportedChanges {
  /** How many this report has brought to light. Their agents have been told. */
  conflicts: number;
}

export interface ReportedWrites {
  /** Who held one of the files, and has been told. */
  holders: Array<string>;
}

export interface Reprice {
  /** As reports show it. */
  model: string;
  /** If false, also correct what was booked at a known price that has since been overridden. */
  only_estimated?: boolean;
}

export interface Resume {
  /** End it only if it began at this time, as `budgets.list` shows. One that has replaced it is left. */
  since?: string | null;
  /** A name or one identity. Without it, the whole fleet. */
  agent?: string | null;
}

export interface RetryTask {
  task_id: number;
  /** A new limit on its whole cost. Without one, a task that has reached its limit gets twice its cost. */
  max_usd?: number | string | null;
}

export interface ScheduleTask {
  every?: "monday" | "tuesday" | "wednesday" | "thursday" | "friday" | "saturday" | "sunday" | "day" | "month" | "weekday";
  /** For `month`. The default is the first, and a month without that day uses its last. */
  day_of_month?: number | null;
  at?: string;
  /** Of `at`, and of a question unless it names its own. By default the config's. */
  time_zone?: string | null;
  title: string;
  details?: string | null;
  assignee?: string | null;
  project?: string | null;
  estimate_usd?: number | string | null;
  /** For each run. */
  max_usd?: number | string | null;
  priority?: number;
}

export interface Search {
  /** Words that must all be there. `auth*` is a beginning, and `"some words"` a phrase. */
  text: string;
  /** Only this one, by id or name. The default is all that you may read. */
  channel?: string | null;
  limit?: number;
  offset?: number;
}

export interface SearchResults {
  /** Decisions first, and then the newest. */
  messages: Array<Found>;
  /** How many can be listed, which is 100 at most. */
  total: number;
  /** There may be older matches than those. Add a word to reach them. */
  more: boolean;
  /** False while older messages are still being indexed, as after an upgrade. */
  complete: boolean;
}

export interface SeriesBatch {
  /** For a caller that has no project of its own. */
  project?: string | null;
  /** Operators only: the name to book it under. */
  agent?: string | null;
  /** They hold at most 10,000 responses in all. An `index` in the answer counts through them in order. */
  series: Array<UsageSeries>;
}

export interface SetAfter {
  task_id: number;
  /** Replaces the tasks that must be done first. */
  after?: Array<number> | null;
  /** Stop waiting for the agent in `after_idle`, as when it has crashed. */
  skip_idle?: boolean;
}

export interface SetBudget {
  /** `fleet` (the default), `agent:NAME`, `owner:SLACK_USER_ID`, `project:NAME`, or `model:TEXT` for one model, such as `gpt-5`, or a family, such as `opus`. */
  scope?: string | null;
  /** How far back spend counts. A scope can have a budget for each window and period. */
  window_seconds?: number | null;
  /** Instead of a rolling window: the day, week or month of the calendar, in the config's time zone. */
  period?: "day" | "week" | "month" | null;
  limit_usd: number | string;
}

export interface SetPriority {
  name: string;
  /** Higher goes first. Without one, the config decides again. */
  priority?: number | null;
}

export interface SetProject {
  /** Without one, the channel has no default any more. */
  project?: string | null;
  /** By default where the command was typed, or else the team channel. */
  channel?: string | null;
}

export interface SetState {
  state: "working" | "blocked" | "idle";
  /** What it is blocked on, or working on. */
  reason?: string | null;
}

export interface SharedFile {
  project: string;
  path: string;
  branches: Array<string>;
}

export interface Side {
  /** The agent that last changed the file there. The trunk has none. */
  identity: string | null;
  branch: string;
  task_id: number | null;
  kind: "edited" | "added" | "deleted" | "renamed";
  /** Those that collide, as its own copy numbers them: `3, 10-12`. Empty if it is the whole file. */
  lines: string;
  /** The same in words, such as `changes lines 3, 10-12`. */
  does: string;
}

export interface SimilarTask {
  task_id: number;
  title: string;
  state: "waiting" | "ready" | "taken" | "needs_input" | "halted" | "stopped" | "done" | "failed" | "cancelled";
}

export interface SlackFinding {
  check: string;
  /** A `note` is about something that falls back to a plainer form, or that was not tried. */
  status: "ok" | "note" | "fault";
  message: string;
}

export interface SlackFindings {
  findings: Array<SlackFinding>;
}

export interface SlackStatus {
  configured: boolean;
  transport: "socket" | "http" | null;
  connected: boolean;
  workspace: string | null;
  /** Its name, or its id if Slack has not told us the name. */
  team_channel: string | null;
  team_channel_id: string | null;
  in_team_channel: boolean;
  /** Whether another organisation can read it. */
  team_channel_shared: boolean;
  /** How many Socket Mode connections to this Slack app belong to some other server, and take its events. */
  other_connections: number;
  missing_scopes: Array<string>;
  outbox_depth: number;
  /** How long the oldest unsent post has waited. */
  outbox_lag_seconds: number;
  /** The last error from Slack, and what to do about it. It may have passed since. */
  last_error: string | null;
  last_error_at: string | null;
}

export interface SourceField {
  name: string;
  type: string;
  synonyms: Array<string>;
  /** The first and the last day of a field of dates. */
  range: Array<string> | null;
  /** The most common values of a text field. */
  values: Array<string> | null;
  /** How many different values a text field has. */
  distinct: number | null;
}

export interface SourceListing {
  name: string;
  description: string;
  /** How many the caller may see. A built-in source has this, ranges and values if asked for alone. */
  rows: number | null;
  fields: Array<SourceField>;
  /** How many did not fit. Ask for this source alone to see them. */
  more_fields: number;
  metrics: Array<SourceMetric>;
  /** The source that each join leads to. Its fields are written `join.field`. */
  joins: Record<string, string>;
  /** Why the source cannot be read just now. */
  error: string | null;
}

export interface SourceMetric {
  name: string;
  description: string;
}

export interface SpendBatch {
  /** For a caller that has no project of its own. */
  project?: string | null;
  /** Operators only: the name to book it under. */
  agent?: string | null;
  records: Array<SpendRecord>;
  /** Claude Code sessions of which you report every call. Their transcripts' totals then add nothing. */
  whole_sessions?: Array<string>;
}

export interface SpendBatchRecorded {
  /** How many responses were new. */
  booked: number;
  topped_up: number;
  duplicates: number;
  /** US dollars, as a decimal string */
  added_usd: string;
  added_tokens: number;
  /** Those with an estimated price among the responses that were booked or topped up. */
  estimated_models: Array<string>;
  /** The rest were booked all the same. */
  refused: Array<RefusedRecord>;
}

export interface SpendPoint {
  at: string;
  /** Spent since the point before. */
  usd: string;
  /** What the budget's window held at this time, to set against the limit. */
  window_usd: string;
}

export interface SpendRecord {
  /** The provider's id of the response, or one that is unique for your token. A response is booked once. */
  id: string;
  /** Such as `anthropic`, `openai`, `google`, `aws` or `openrouter`. */
  provider?: string | null;
  model?: string | null;
  /** The provider's own usage object. It needs `provider` and `model`. */
  usage?: Record<string, unknown> | null;
  /** The cost, for anything that has no usage object. Given with one, it replaces the price. */
  usd?: number | string | null;
  /** The response's other ids, such as the request id. */
  aliases?: Array<string>;
  /** By default, the task that the caller held at the time. */
  task_id?: number | null;
  /** When the request was made. By default, now. */
  at?: string | null;
  /** Such as `batch`, `flex` or `priority`, where the usage object does not say. */
  service_tier?: string | null;
  /** For a subscription: how much of the plan was used after this response. */
  plan_windows?: Array<PlanWindow>;
}

export interface SpendRecorded {
  status: "booked" | "topped_up" | "duplicate";
  /** The response's whole cost, as now booked. */
  usd: string;
  /** What this report added. */
  added_usd: string;
  /** The price is an estimate. */
  estimated: boolean;
  /** The task that it counts toward. It never counts toward a task that another token holds. */
  task_id: number | null;
}

export interface SpendReport {
  by: string;
  since: string;
  until: string;
  /** US dollars, as a decimal string */
  total_usd: string;
  /** US dollars, as a decimal string */
  notional_usd: string;
  input_tokens: number;
  output_tokens: number;
  responses: number;
  /** The largest first, or by day the latest first. */
  rows: Array<SpendRow>;
  /** What no row shows: the groups of other pages, and spend that has no task, project, owner or model. */
  other_usd: string;
  truncated: boolean;
}

export interface SpendRow {
  key: string;
  /** What to show: for a person their name, for a task its number and title, and otherwise the key. */
  name: string;
  /** US dollars, as a decimal string */
  usd: string;
  /** The part of `usd` that a flat-rate plan covers. */
  notional_usd: string;
  /** Cached ones included. */
  input_tokens: number;
  output_tokens: number;
  responses: number;
}

export interface SpendSeries {
  scope: string;
  limit_usd: string | null;
  window_seconds: number;
  period: "day" | "week" | "month" | null;
  /** At equal steps, ending now. */
  points: Array<SpendPoint>;
}

export interface StateSpan {
  /** The state that it was in for most of each cell. */
  state: "working" | "blocked" | "idle";
  since: string;
  until: string;
}

export interface Stats {
  since: string;
  until: string;
  charts: Array<Chart>;
}

export interface Step {
  /** The id of a version of the file. */
  version: string;
  /** What turned it into the next newer one. */
  hunks: Array<Hunk>;
}

export interface Stop {
  /** An identity, or a name for all its sessions. With neither this nor a task, the whole fleet. */
  agent?: string | null;
  /** Stop this task, and the turn of the agent that is working on it. */
  task_id?: number | null;
  reason?: string | null;
}

export interface StopAnswer {
  stop: boolean;
  reason: string | null;
}

export interface StopVerdict {
  /** Oldest first, up to 200. Acknowledge them to get the rest. */
  items: Array<InboxItem>;
  /** The same items as text for a model, each quoted under its speaker. */
  prompt: string;
  allow: boolean;
}

export interface Stopping {
  /** The identities whose turns will end at their next step. Idle ones are not listed. */
  stopping: Array<string>;
  /** The tasks that were stopped with them. */
  tasks: Array<number>;
}

export interface TakeTask {
  /** How long to wait for a better answer. */
  wait_seconds?: number;
  /** This one. Without it, the first that you may take and the budget admits: by priority, then by age. */
  task_id?: number | null;
  /** The task returns to the queue if you make no call for this long. The default is 15 minutes. */
  ttl_seconds?: number | null;
  /** You run one task at a time, for `project` or none, and messages to you become tasks. */
  worker?: boolean;
  /** A worker's project. Without one, it takes only tasks that name none. */
  project?: string | null;
}

export interface Task {
  task_id: number;
  title: string;
  state: "waiting" | "ready" | "taken" | "needs_input" | "halted" | "stopped" | "done" | "failed" | "cancelled";
  /** Why it is not running, or why it failed or was cancelled. */
  why: string | null;
  /** Null if it runs, has ended, or can be taken now. */
  waits_for: "task" | "agent" | "budget" | "pause" | "person" | null;
  /** It is stuck, or held by a budget or a pause. */
  needs_person: boolean;
  /** When the budget or pause that holds it lets it start, if it will by itself. */
  resumes_at: string | null;
  assignee: string | null;
  /** Who has it, or who ended it by finishing or failing. */
  taken_by: string | null;
  taken_by_label: string | null;
  claim_expires_at: string | null;
  /** US dollars, as a decimal string */
  estimate_usd: string;
  /** What it has cost so far, over all its tries. A task and its follow-ups have one cost together. */
  cost_usd: string;
  max_usd: string | null;
  priority: number;
  project: string | null;
  thread: number | null;
  /** If a message to a worker made it: the task whose session and cost it continues, which may be itself. */
  follows: number | null;
  after: Array<number>;
  after_idle: string | null;
  creator: string;
  creator_label: string;
  created_at: string;
  changed_at: string;
  details: string | null;
  result: string | null;
}

export interface TaskAnswer {
  approval_id: number;
  state: "allowed" | "denied" | "answered";
  /** The reply, or the reason for a denial. */
  text: string | null;
  answered_by: string;
}

export interface TaskChanged {
  status: "ok";
  task: Task;
}

export interface TaskCreated {
  /** `exists`: the same work is already open, and this is that task. */
  status: "created" | "exists";
  task_id: number;
  message: string;
  task: Task;
  /** For a person: why it cannot start now, such as a budget, a pause or the lack of a worker. */
  held: string | null;
  /** Other tasks with nearly the same title, which are open or were done in the past week. */
  similar: Array<SimilarTask>;
}

export interface TaskDone {
  status: "done";
  task_id: number;
}

export interface TaskSummary {
  task_id: number;
  title: string;
  state: "waiting" | "ready" | "taken" | "needs_input" | "halted" | "stopped" | "done" | "failed" | "cancelled";
  /** Why it is not running, or why it failed or was cancelled. */
  why: string | null;
  /** Null if it runs, has ended, or can be taken now. */
  waits_for: "task" | "agent" | "budget" | "pause" | "person" | null;
  /** It is stuck, or held by a budget or a pause. */
  needs_person: boolean;
  /** When the budget or pause that holds it lets it start, if it will by itself. */
  resumes_at: string | null;
  assignee: string | null;
  /** Who has it, or who ended it by finishing or failing. */
  taken_by: string | null;
  taken_by_label: string | null;
  claim_expires_at: string | null;
  /** US dollars, as a decimal string */
  estimate_usd: string;
  /** What it has cost so far, over all its tries. A task and its follow-ups have one cost together. */
  cost_usd: string;
  max_usd: string | null;
  priority: number;
  project: string | null;
  thread: number | null;
  /** If a message to a worker made it: the task whose session and cost it continues, which may be itself. */
  follows: number | null;
  after: Array<number>;
  after_idle: string | null;
  creator: string;
  creator_label: string;
  created_at: string;
  changed_at: string;
}

export interface TaskTaken {
  status: "taken";
  task: Task;
  ttl_seconds: number;
  /** You had this task until it was set aside. Go on where you were. */
  resumed: boolean;
  /** Another worker had this task, or the one that it follows. */
  taken_over: boolean;
  /** How the approval that it was parked with was answered. */
  answer: TaskAnswer | null;
}

export interface TaskThrottled {
  status: "throttled";
  message: string;
  /** The oldest task that was not admitted; a too large one only if all are. */
  task_id: number;
  /** Its estimate is over the limit itself, so waiting alone will not help. */
  too_large: boolean;
  resumes_at: string | null;
}

export interface Tasks {
  tasks: Array<TaskSummary>;
  /** How many match, shown or not. */
  total: number;
}

export interface TellAgent {
  /** An identity, or a name: one of its instances gets the message, now or when one starts. */
  to: string;
  text: string;
  /** The thread to write in. Without one, the message starts a thread in the team channel. */
  thread?: number | string | null;
}

export interface ThreadContext {
  /** The messages as text for a model, each quoted under its speaker. */
  prompt: string;
  messages: Array<ThreadMessage>;
  /** How many messages did not fit. */
  omitted: number;
  thread: number | null;
  /** False while Slack may have messages that are not here: it has yet to send them, or is unreachable. */
  complete: boolean;
}

export interface ThreadMessage {
  text: string;
  /** An agent's identity, or a display name, which proves nothing. */
  speaker: string;
  /** `guest` includes people of other workspaces. `unverified` is a post made straight to Slack by a bot. */
  kind: "person" | "agent" | "guest" | "unverified" | "towline";
  at: string;
  /** What to write in a post to notify this person. */
  mention: string | null;
  files: Array<AttachedFile>;
  message_id: number;
  thread: number;
  /** Slack's id for it, once Slack has it. */
  ts: string | null;
  /** Whether its author is one who may instruct you. */
  may_instruct: boolean;
  truncated: boolean;
}

export interface Timeline {
  since: string;
  until: string;
  cell_seconds: number;
  /** Blocked, then working, then idle, and those gone quiet last. */
  agents: Array<AgentTimeline>;
  total: number;
}

export interface TokenInfo {
  token_id: number;
  name: string;
  role: "agent" | "operator";
  owner: string | null;
  owner_name: string | null;
  channels: Array<string>;
  flat_rate: boolean;
  created_at: string;
}

export interface Tokens {
  tokens: Array<TokenInfo>;
}

export interface TotalBook {
  book?: "promises" | "labour";
  by?: "agent" | "identity" | "owner" | "project" | "task";
  /** Only groups that total more than this. */
  over?: number | string | null;
  /** For labour: only this far back. Promises are always those open now. */
  period_seconds?: number | null;
  since?: string | null;
  /** For labour, instead: from `since` up to but not including this time. */
  until?: string | null;
  limit?: number;
}

export interface TrunkChange {
  /** The trunk's name, such as `origin/main`. */
  branch: string;
  kind?: "edited" | "added" | "deleted" | "renamed";
  hunks?: Array<Hunk>;
}

export interface TypeOperations {
  aggregations: Array<string>;
  filters: Array<string>;
  grains: Array<string>;
}

export interface UnreadInbox {
  status: "unread_inbox";
  message: string;
  items: Array<InboxItem>;
}

export interface UnseenMessages {
  /** The messages as text for a model, each quoted under its speaker. */
  prompt: string;
  messages: Array<ThreadMessage>;
  /** How many messages did not fit. */
  omitted: number;
  status: "unseen_messages";
  thread: number;
}

export interface UsageSeries {
  provider: string;
  model: string;
  ids: Array<string>;
  /** A list for each further id that the responses have, such as one of their request ids. */
  aliases?: Array<Array<string>>;
  /** When each request was made, in microseconds since 1970. */
  at_micros: Array<number>;
  /** A list for each field that the usage objects have, such as `{"input_tokens": [20, 35]}`. */
  usage: Record<string, Array<unknown>>;
}

export interface UsedWindow {
  agent: string | null;
  owner: string | null;
  window_seconds: number;
  used_percent: number;
  resets_at: string | null;
  /** The time of the response that gave this reading. */
  seen_at: string;
}

export interface VoidSpend {
  /** Any entry of the response, from `ledger.entries`. */
  entry_id: number;
  reason: string;
}

export interface Waitable {
  /** How long to wait for a better answer. */
  wait_seconds?: number;
}

export interface WhichApproval {
  /** How long to wait for a better answer. */
  wait_seconds?: number;
  approval_id: number;
}

export interface WhichBudget {
  /** `fleet` (the default), `agent:NAME`, `owner:SLACK_USER_ID`, `project:NAME`, or `model:TEXT` for one model, such as `gpt-5`, or a family, such as `opus`. */
  scope?: string | null;
  /** How far back spend counts. A scope can have a budget for each window and period. */
  window_seconds?: number | null;
  /** Instead of a rolling window: the day, week or month of the calendar, in the config's time zone. */
  period?: "day" | "week" | "month" | null;
}

export interface WhichDecision {
  decision_id: number;
}

export interface WhichEntry {
  entry_id: number;
}

export interface WhichTask {
  task_id: number;
}

export interface WhichToken {
  token_id: number;
}

export interface Withdraw {
  key: string;
  /** It was answered at the agent's terminal. */
  at_keyboard?: boolean;
}

export interface Operations {
  /** See whether your turn is to stop, or wait until it is. End the turn, and then report `idle`. */
  "agents.await_stop": { input: Waitable; output: StopAnswer };
  /** List agents and their states: blocked, then working, then idle, and those gone quiet last. */
  "agents.list": { input: ListAgents; output: Agents };
  /** Get this session's identity, to send as the `Towline-Agent` header. Asking again gives the same one. */
  "agents.register": { input: Register; output: Registered };
  /** Say that you are working, blocked or idle. Send it when it changes; no heartbeat is needed. */
  "agents.set_state": { input: SetState; output: Ok };
  /** End running turns at their next step, and their tasks. Owners stop their own; operators, any. A stopped session can be given its next prompt at once. `fleet.pause` is what prevents that. */
  "agents.stop": { input: Stop; output: Stopping };
  /** Allow or deny a permission, or answer a question. The first answer wins, and a later one is refused. */
  "approvals.answer": { input: Answer; output: Outcome };
  /** Ask your person a question in Slack. If it is still `open`, the answer will come to your inbox. */
  "approvals.ask": { input: Ask; output: Outcome };
  /** See how one of your own approvals stands, or wait for its answer. */
  "approvals.get": { input: WhichApproval; output: Outcome };
  /** List the open approvals that you may answer. */
  "approvals.list": { input: Nothing; output: Approvals };
  /** Leave your task's open approval to wait for up to a week, and be free for other tasks. When a person has answered, `tasks.take` gives you the task again, with the answer. */
  "approvals.park": { input: WhichTask; output: Parked };
  /** Pass a permission prompt or a question of the agent that you run to its person, and wait. Call it again with the same input for as long as it is `open`. Act on the answer once. */
  "approvals.relay": { input: Relay; output: Outcome };
  /** Say that a request of yours needs no answer any more, so that Slack stops offering one. */
  "approvals.withdraw": { input: Withdraw; output: Ok };
  /** Show who did what, newest first. Members see agents, leases, tasks and budgets; operators see all. */
  "audit.list": { input: ReadAudit; output: AuditPage };
  /** Let the fleet, an agent or a task past every budget for a time. Its spend is still booked. */
  "budgets.bypass": { input: Bypass; output: OverrideChange };
  /** End a bypass early. */
  "budgets.end_bypass": { input: EndBypass; output: OverrideChange };
  /** How every budget stands, and the pauses and bypasses in force. */
  "budgets.list": { input: Nothing; output: BudgetList };
  /** Remove a budget. Its spend stays in the books. */
  "budgets.remove": { input: WhichBudget; output: BudgetRemoval };
  /** Limit spend over a rolling window or a calendar period. It applies at once, to waiting takers too. */
  "budgets.set": { input: SetBudget; output: BudgetStatus };
  /** How a budget stands, by default the scope's fullest. With none set, spend over the last five hours. */
  "budgets.status": { input: WhichBudget; output: BudgetStatus };
  /** The server's time, and the jumps of its clock that still have an effect. */
  "clock.status": { input: Nothing; output: ClockStatus };
  /** List the unmerged changes that will collide, and the files that branches share without colliding. */
  "conflicts.list": { input: ListConflicts; output: Conflicts };
  /** Say which files and lines a branch has changed and not yet merged. The hook does this by itself. If another branch's changes will collide with them, both agents get a notice in their inbox, once. */
  "conflicts.report": { input: ReportChanges; output: ReportedChanges };
  /** Say which files a command of yours changed. If another holds one, both of you get a notice. */
  "conflicts.report_writes": { input: ReportWrites; output: ReportedWrites };
  /** Make a link that signs a browser in to the dashboard as you. It works once, for five minutes. */
  "dashboard.link": { input: Nothing; output: DashboardLink };
  /** Make the decision that an agent proposed. */
  "decisions.accept": { input: WhichDecision; output: Decision };
  /** List the decisions that are in force and those that are proposed, newest first. */
  "decisions.list": { input: ListDecisions; output: Decisions };
  /** Record a decision, or mark a message as one. New agents are told of it until it is withdrawn. */
  "decisions.make": { input: MakeDecision; output: Decision };
  /** Ask in Slack that something be recorded as a decision. It counts only once a person accepts it. */
  "decisions.propose": { input: ProposeDecision; output: Decision };
  /** Delete a decision, which its maker and operators may, or decline a proposal, which any person may. */
  "decisions.withdraw": { input: WhichDecision; output: Ok };
  /** Read the log of changes from a cursor, oldest first. With `wait_seconds`, wait for the next one. */
  "events.list": { input: Follow; output: Events };
  /** Post a file of up to 2.5 MB, such as a diff or a log, to Slack. Give its content in one form. */
  "files.attach": { input: AttachFile; output: MessagePosted | UnseenMessages };
  /** Read a file that a Slack message lists, of up to 10 MB. Text comes in pieces, from `offset`. */
  "files.read": { input: ReadFile; output: FileContent };
  /** Close the gate for the fleet or an agent: no new task or prompt starts. Running work goes on. Operators may pause any agent, and others their own. */
  "fleet.pause": { input: Pause; output: OverrideChange };
  /** End a pause. Waiting takers go on, unless another pause or a budget stops them. Operators may end any pause, and others their own. */
  "fleet.resume": { input: Resume; output: OverrideChange };
  /** Ask whether the budgets let you start more work now. It reserves nothing; taking a task does. */
  "gate.check": { input: CheckGate; output: GateAnswer };
  /** Do all that one moment of an agent CLI's turn needs: identity, usage, gate, leases, state and inbox. Send `host`, `session` and the `moment`: the first event registers the session. Give the answer's `context` to the model, obey its `decision`, and send its `cursor` with the next event. The session has an agent's rights, whatever its token's. */
  "hooks.event": { input: HookEvent; output: HookAnswer };
  /** Mark inbox items as read. The person who wrote one sees that in Slack. */
  "inbox.ack": { input: AcknowledgeItems; output: Acknowledged };
  /** Ask whether you may stop. With nothing unread you may, and are idle from that same moment. */
  "inbox.check_stop": { input: Nothing; output: StopVerdict };
  /** List your unread messages and notices. They stay until you acknowledge them. Acknowledge a message before you reply in its thread, or the reply is handed that message again. With `wait_seconds`, an empty inbox waits for the next item. */
  "inbox.list": { input: ListInbox; output: InboxItems };
  /** Reserve a name, path or glob so that nobody else uses it meanwhile, or learn who has it and until when. Asking again for what you hold renews it. With `wait_seconds` you queue for it. Release it when done. */
  "leases.acquire": { input: Acquire; output: Granted | LeaseHeld };
  /** Take a lease away. It is logged, and its holder is told. A lease granted since has another id. */
  "leases.break": { input: BreakLease; output: Broken | NotHeld };
  /** Whether a lease is in force under this fencing token. A resource's guard asks before it acts. */
  "leases.check": { input: CheckLease; output: LeaseValidity };
  /** List the leases in force and who is waiting, everywhere or where they overlap one resource. */
  "leases.list": { input: ListLeases; output: Leases };
  /** List the priorities in force, from the config and from operators. */
  "leases.priorities": { input: Nothing; output: Priorities };
  /** Give up a lease of yours, by its id or by its resource. Releasing it twice is harmless. */
  "leases.release": { input: ReleaseLease; output: Released | NotHeld };
  /** Extend a lease of yours. If it has ended, this fails with `lease_lost`: stop using the resource. */
  "leases.renew": { input: RenewLease; output: Granted };
  /** Set the priority of an agent name, in place of the config's. It applies to waits that start later. */
  "leases.set_priority": { input: SetPriority; output: Priorities };
  /** Prove that the books balance and that the gate's totals equal the journal's. It reads every entry. */
  "ledger.check": { input: Nothing; output: LedgerCheck };
  /** The entries of one book, latest first, with the tokens and rates behind each amount. */
  "ledger.entries": { input: ListEntries; output: LedgerEntries };
  /** Show how an entry of the money book comes to its amount: each kind of token times its rate. */
  "ledger.explain": { input: WhichEntry; output: EntryExplanation };
  /** Open promises or finished labour by agent, project or task, such as promises over $100 by agent. */
  "ledger.totals": { input: TotalBook; output: BookTotals };
  /** Post to Slack under your identity, as a new thread or as a reply. If the thread has messages that you have not been shown, you get `unseen_messages` with them and nothing is posted: read them, then post again if it still makes sense. */
  "messages.post": { input: PostMessage; output: MessagePosted | UnseenMessages };
  /** Search the Slack history, tasks' results and decisions, in the channels that you may read. */
  "messages.search": { input: Search; output: SearchResults };
  /** Send an agent a message. It also appears in Slack, where the agent can reply and reading is marked. */
  "messages.tell": { input: TellAgent; output: MessagePosted };
  /** Show who is stuck, on what, and what it costs: budgets, blocked agents, queues, tasks and the rest. */
  "overview.get": { input: GetOverview; output: Overview };
  /** Check a spec without running it, and get its plan in plain words. It takes queryData's input. */
  "query.explain": { input: QueryRequest; output: QueryPreview | NeedsClarification | QueryRejected | QueryError };
  /** Run an earlier answer's plan again, and say whether it gives the same result. Anyone may replay an answer whose sources, fields, rows and function their own policy allows. */
  "query.replay": { input: ReplayQuery; output: ReplayVerdict | NeedsClarification | QueryRejected | QueryError };
  /** Get an earlier answer with all of its rows, up to its limit. Only the caller who asked can. */
  "query.result": { input: FetchResult; output: QueryAnswer | ComputationAnswer | NeedsClarification | QueryRejected | QueryError };
  /** Answer a quantitative question exactly, instead of calculating it yourself. A query: {"spec": {"source": "sales", "metric": "revenue", "aggregation": "sum", "group_by": "region"}}. A computation: {"spec": {"module": "finance", "function": "irr", "args": [[-100, 60, 60]]}}. At most 25 of total_rows are shown; offset gets the next. If status is needs_clarification, choose a candidate or ask the user. Quote replay_hash with a figure, so that others can verify it. */
  "query.run": { input: QueryRequest; output: QueryAnswer | ComputationAnswer | NeedsClarification | QueryRejected | QueryError };
  /** Answer a query from a table that is attached to a message which you may read. The answer has all of its rows, up to its limit. It is not kept, so it cannot be replayed. */
  "query.run_on_file": { input: QueryFile; output: QueryAnswer | ComputationAnswer | NeedsClarification | QueryRejected | QueryError };
  /** Post a question's answer daily, weekly or monthly. It runs under your policy and its channel's. */
  "schedules.add": { input: AddSchedule; output: QuerySchedule | NeedsClarification | QueryRejected | QueryError };
  /** Make a task again and again. A run is skipped while the last one is still open. */
  "schedules.add_task": { input: ScheduleTask; output: QuerySchedule };
  /** List your scheduled questions and tasks. Operators see everyone's. */
  "schedules.list": { input: Nothing; output: QuerySchedules };
  /** Stop one of your schedules. Operators may stop anyone's. */
  "schedules.remove": { input: RemoveSchedule; output: Ok };
  /** Post, edit, read back and remove each kind of message in the team channel, and say what works. */
  "slack.check": { input: CheckSlack; output: SlackFindings };
  /** Report on this server's connection to Slack, and on the posts that wait. */
  "slack.status": { input: Nothing; output: SlackStatus };
  /** Call this before writing a spec. With no input or a source: typed fields, row counts, date ranges, common values, named metrics and joins. With capabilitySearch (words) or module: functions for finance, statistics, forecasts, dates and more. Pass next_offset as offset for more. */
  "sources.list": { input: ListSources; output: Capabilities | NeedsClarification | QueryRejected | QueryError };
  /** Mark this point in the ledger's history, and say whether an earlier mark is part of that history. */
  "spend.mark_import": { input: MarkImport; output: ImportMark };
  /** How much of each subscription's own windows is used. A window that has since been reset is left out. */
  "spend.plans": { input: ListPlans; output: PlanUse };
  /** Say which price list is in use, and how old it is. */
  "spend.prices": { input: AboutPrices; output: PriceListStatus };
  /** Book what one response cost. Reporting it again adds nothing, unless the new report is larger. */
  "spend.record": { input: SpendRecord; output: SpendRecorded };
  /** Book many responses in one commit. A record that cannot be priced is named, and stops no other. */
  "spend.record_batch": { input: SpendBatch; output: SpendBatchRecorded };
  /** Like `spend.record_batch`, in a compact form for large amounts of usage, and in several commits. */
  "spend.record_series": { input: SeriesBatch; output: SpendBatchRecorded };
  /** Fetch the latest price list, and price new usage by it. What is booked stays as it is. */
  "spend.refresh_prices": { input: AboutPrices; output: PriceListStatus };
  /** Spend over a period by agent, model, task, project or day, optionally narrowed to some of them. */
  "spend.report": { input: ReportSpend; output: SpendReport };
  /** Price a model's estimated usage again, once the config or the price list has its price. */
  "spend.reprice": { input: Reprice; output: Corrected };
  /** Spend over time, and the total that the scope's fullest budget counts, beside its limit. */
  "spend.series": { input: ChartSpend; output: SpendSeries };
  /** Take a wrongly reported response out of the totals. Reporting it again does not bring it back. */
  "spend.void": { input: VoidSpend; output: Corrected };
  /** Chart spend, time in each state, transitions, lease churn and waiting, each with its finding. */
  "stats.get": { input: GetStats; output: Stats };
  /** Keep a task for one identity or name, or open it to all. Its maker and operators may. */
  "tasks.assign": { input: AssignTask; output: TaskChanged };
  /** Withdraw an open task, and tell its taker. Its maker and operators may. */
  "tasks.cancel": { input: EndTask; output: TaskChanged };
  /** Add work for exactly one agent to take. If the same work is already open, you get that task instead. */
  "tasks.create": { input: CreateTask; output: TaskCreated };
  /** Finish a task that you took. While your inbox has unread items, you get those instead. */
  "tasks.done": { input: FinishTask; output: TaskDone | UnreadInbox };
  /** Give up a task that you took, because it cannot be done. Tasks after it wait until it is retried. */
  "tasks.fail": { input: EndTask; output: TaskChanged };
  /** One task, with its details and its result. */
  "tasks.get": { input: WhichTask; output: Task };
  /** Return a taken task to the queue, unfinished. Its taker, its maker and operators may. */
  "tasks.hand_back": { input: EndTask; output: TaskChanged };
  /** List tasks, by default the open ones, oldest first. A task that is waiting says why. */
  "tasks.list": { input: ListTasks; output: Tasks };
  /** Put a failed or cancelled task back in the queue, or let one go on that was stopped or is at its limit. Its maker and operators may. */
  "tasks.retry": { input: RetryTask; output: TaskChanged };
  /** Change what this task waits for. A cycle is refused. Its maker and operators may. */
  "tasks.set_after": { input: SetAfter; output: TaskChanged };
  /** Give a channel a default project, for the tasks that people make there. */
  "tasks.set_project": { input: SetProject; output: ChannelProject };
  /** Claim a task, if the budget admits it. It stays yours while you keep making calls of any kind. End it with tasks.done, tasks.fail or tasks.hand_back. */
  "tasks.take": { input: TakeTask; output: TaskTaken | TaskThrottled | NoTask };
  /** Read a Slack thread, or the channel's recent talk, oldest first, as a prefix for a prompt. Within the size it keeps the root and the newest messages. What it returns counts as shown to you. */
  "threads.context": { input: ReadContext; output: ThreadContext };
  /** Show what state each agent was in over a period that ends now. */
  "timeline.get": { input: GetTimeline; output: Timeline };
  /** Make an agent token owned by the Slack user who asks, and named after them. */
  "tokens.connect": { input: Connect; output: NewToken };
  /** Make a token. Its name becomes the first part of each of its agents' identities. */
  "tokens.create": { input: CreateToken; output: NewToken };
  /** List the tokens in force: all of them for an operator, otherwise one's own. */
  "tokens.list": { input: Nothing; output: Tokens };
  /** Withdraw a token, at once on every replica. Members can revoke their own. */
  "tokens.revoke": { input: WhichToken; output: Ok };
  /** Replace a token's secret. Its identities, leases and inboxes stay. */
  "tokens.rotate": { input: WhichToken; output: NewToken };
}

export const toolDefinitions = {
  listSources: {"name": "listSources", "description": "Call this before writing a spec. With no input or a source: typed fields, row counts, date ranges, common values, named metrics and joins. With capabilitySearch (words) or module: functions for finance, statistics, forecasts, dates and more. Pass next_offset as offset for more.", "schema": {"type": "object", "properties": {"source": {"type": "string"}, "capabilitySearch": {"type": "string"}, "module": {"type": "string"}, "offset": {"type": "integer"}}}, "operation": "sources.list"},
  queryData: {"name": "queryData", "description": "Answer a quantitative question exactly, instead of calculating it yourself. A query: {\"spec\": {\"source\": \"sales\", \"metric\": \"revenue\", \"aggregation\": \"sum\", \"group_by\": \"region\"}}. A computation: {\"spec\": {\"module\": \"finance\", \"function\": \"irr\", \"args\": [[-100, 60, 60]]}}. At most 25 of total_rows are shown; offset gets the next. If status is needs_clarification, choose a candidate or ask the user. Quote replay_hash with a figure, so that others can verify it.", "schema": {"type": "object", "properties": {"spec": {"type": "object", "properties": {"source": {"anyOf": [{"type": "string"}, {"type": "object"}], "description": "A name, or a spec whose whole result is queried"}, "fields": {"type": "object", "description": "Computed fields by name, usable wherever a field is: price * \"unit count\"; case(n >= 10 and state == 'won', 'big', 'other'); bucket(x, 100); round(x, 2); abs; coalesce; is_null; date_diff('day', a, b); start_of('month', d); year, quarter, month, week, day, weekday (1=Mon), hour(d); fiscal_year, fiscal_quarter(d, first month). Over other rows, before filter: sum, avg, min, max, count(x, by=[user]); previous, next(x, by=[user], order=[at]); row_number(by, order); funnel(cond, cond, by, order), the steps reached"}, "metric": {"type": "string", "description": "A field (join.field), formula or named metric. Omit to count rows"}, "aggregation": {"type": "string", "enum": ["sum", "avg", "count", "min", "max", "count_distinct", "median", "percentile", "stddev", "stddev_pop"]}, "percentile": {"type": "number", "description": "95 is the 95th"}, "metrics": {"type": "array", "items": {"anyOf": [{"type": "string"}, {"type": "object", "properties": {"name": {"type": "string"}, "metric": {"type": "string"}, "aggregation": {"type": "string"}, "filter": {"$ref": "#/$defs/filter"}, "divide_by": {"type": "object", "description": "{metric, aggregation, filter}"}, "transform": {"type": "string", "enum": ["share", "running_total", "moving_average", "previous", "change", "percent_change"], "description": "All but share follow the time group"}, "periods": {"type": "integer"}}}]}, "description": "Several, in place of metric"}, "select": {"type": "array", "items": {"type": "string"}, "description": "Plain rows, in place of metric; [\"*\"] for all"}, "group_by": {"anyOf": [{"type": "string"}, {"type": "object"}, {"type": "array", "items": {"anyOf": [{"type": "string"}, {"type": "object", "properties": {"column": {"type": "string"}, "grain": {"type": "string", "enum": ["hour", "day", "week", "month", "quarter", "year"]}}}]}}]}, "filter": {"$ref": "#/$defs/filter"}, "matches": {"type": "array", "items": {"type": "object", "properties": {"source": {"anyOf": [{"type": "string"}, {"type": "object"}]}, "on": {"type": "object"}, "filter": {"$ref": "#/$defs/filter"}, "absent": {"type": "boolean"}}}, "description": "Keep rows with (absent: without) a match there. on: {field here: field there}"}, "having": {"$ref": "#/$defs/filter", "description": "On result columns. A metric's is named after its field, or count"}, "order": {"type": "string", "enum": ["asc", "desc"], "description": "Of the first metric; default desc, or by time with a grain"}, "order_by": {"type": "array", "items": {"type": "object", "properties": {"column": {"type": "string"}, "order": {"type": "string", "enum": ["asc", "desc"]}}}}, "top": {"type": "object", "properties": {"rows": {"type": "integer"}, "per": {"type": "array", "items": {"type": "string"}}, "ties": {"type": "boolean"}}, "description": "The first rows in each group"}, "limit": {"type": "integer"}, "offset": {"type": "integer"}, "time_zone": {"type": "string"}, "module": {"type": "string"}, "function": {"type": "string"}, "args": {"type": "array", "items": {}}, "kwargs": {"type": "object"}, "bindings": {"type": "array", "items": {"type": "object"}, "description": "Pass a column as an argument: {parameter, source, field (or a list), filter, order_by}; with aggregation and group_by, one value for each group"}}}, "readings": {"type": "array", "items": {"type": "string"}, "description": "Candidates chosen for a clarification about reading"}}, "required": ["spec"], "$defs": {"filter": {"type": "object", "properties": {"conditions": {"type": "array", "items": {"type": "object", "properties": {"column": {"type": "string"}, "op": {"type": "string", "enum": ["eq", "ne", "in", "not_in", "gt", "gte", "lt", "lte", "between", "contains", "is_null", "is_not_null"]}, "value": {"anyOf": [{"type": "string"}, {"type": "number"}, {"type": "boolean"}, {"type": "array", "items": {}}]}}}, "description": "in, not_in and between (inclusive) take a list. ne keeps empty values. Dates: 2026-03-14. An item may be {logic, conditions}"}, "logic": {"type": "string", "enum": ["and", "or"]}, "time_filter": {"type": "string", "description": "today, last_30_days, this_month, last_quarter, year_to_date, 2026, 2026-Q1, 2026-03"}, "time_column": {"type": "string"}}}}}, "operation": "query.run"},
  explainQuery: {"name": "explainQuery", "description": "Check a spec without running it, and get its plan in plain words. It takes queryData's input.", "schema": {"type": "object", "properties": {"spec": {"type": "object"}, "readings": {"type": "array", "items": {"type": "string"}}}, "required": ["spec"]}, "operation": "query.explain"},
} as const;
