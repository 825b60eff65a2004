// What the dashboard reads of the API's answers.

interface AgentLine {
  name: string;
  state: "spawning" | "active" | "low_balance" | "hibernating" | "dormant";
  balance_sats: number;
  days_remaining: number | null;
  days_to_sleep: number | null;
  stood_down: string | null;
  handed_over: boolean;
  play_money: boolean;
  paused: boolean;
  running: boolean;
  approvals: number;
}

interface Roster {
  agents: AgentLine[];
  found: number;
  total: number;
  approvals: number;
  most_approvals: string | null;
}

interface Status extends AgentLine {
  npub: string;
  model: string;
  wallet_sats: number;
  owed_sats: number;
  reserved_sats: number;
  provider_credit_sats: number;
  customer_credit_sats: number;
  daily_burn_sats: number;
  measured_days: number;
  measured_daily_burn_sats: number;
  measured_daily_income_sats: number;
  sats_to_wake: number;
  sats_to_active: number;
  tick_count: number;
  waiting: number;
  outbox: number;
  saved_at: number | null;
  lightning_address: string | null;
  can_be_zapped: boolean;
  relays: { url: string; state: string; words?: string }[];
  warnings: string[];
}

interface Approval {
  id: string;
  description: string;
  expires_at: number;
  queued: boolean;
}

interface Fate {
  outcome: "queued" | "pending" | "paid" | "failed" | "done" | "denied" | "expired";
  result: string;
}

interface Decision extends Fate {
  id: string;
  description: string;
  created_at: number;
}

interface Goal {
  id: number;
  text: string;
  priority: string;
  status: string;
  progress: string;
  schedule: string | null;
  due_at: number;
  worked_at: number;
  private: boolean;
  budget_sats: number | null;
  spent_sats: number;
  used_up: boolean;
  when: string;
}

interface HistoryEntry {
  at: number;
  trigger: string;
  sender: string;
  outcome: string;
  detail: string;
  cost_msat: number;
  trace_id: string;
  steps: number;
  tools: { name: string; outcome: string; reason?: string }[];
  job_id: string;
  times: number;
  has_trace: boolean;
}

interface Entry {
  at: number;
  kind: string;
  wallet_msat: number;
  fee_msat: number;
  owed_msat: number;
  credit_msat: number;
  who: string;
  why: string;
}

interface ChatLine {
  seq: number;
  at: number;
  speaker: string;
  text: string;
}

interface Agent {
  status: Status;
  approvals: Approval[];
  decisions: Decision[];
  goals: Goal[];
  history: HistoryEntry[];
  traces: boolean;
  watch_labels: Record<string, string>;
  ledger: Entry[];
  chat: ChatLine[];
}

interface Books {
  report: {
    agent: string;
    from: string;
    to: string;
    play_money: boolean;
    lines: { section: string; label: string; sats: number; is_total: boolean }[];
    revenue_by_skill: { skill: string; sales: number; sats: number; courtesy_sats: number }[];
    notes: string[];
  };
  csv: string;
  months: string[];
  credits: { npub: string; bought_sats: number; courtesy_sats: number }[];
  total: number;
}

interface Forecast {
  daily_loss_sats: number;
  asleep_at: number | null;
}

interface Chart {
  span: string;
  now: number;
  period_seconds: number;
  reach_seconds: number;
  opening_sats: number;
  periods: { start: number; balance_sats: number; earned_sats: number; spent_sats: number }[];
  asleep_below_sats: number;
  planned: Forecast;
  measured: Forecast;
}

interface Invoice {
  sats: number;
  play_money: boolean;
  bolt11: string;
  payment_hash: string;
  network: string;
  expires_at: number;
  qr: string[];
}

/** What watches and hooks have in common. */
interface Watched {
  id: number;
  kind: string;
  do: string | null;
  skill: string | null;
  allow: string[];
  daily_sats: number;
  spent_today_sats: number;
  handled: number;
  waiting: number;
  skipped: number;
  last_skip: string | null;
  problem: string | null;
}

interface Watch extends Watched {
  sources: string[];
  every_seconds: number | null;
  schedule: string | null;
  when: string | null;
}

interface Hook extends Watched {
  name: string;
  path: string;
}

interface Watches {
  watches: Watch[];
  hooks: Hook[];
  hooks_url: string | null;
  skills: string[];
  defaults: { daily_sats: number; every_seconds: Record<string, number> };
}

interface HeldDocument {
  source: string;
  path: string | null;
  public: boolean;
  trusted: boolean;
  passages: number;
  added_at: number;
  missing: boolean;
}

interface Note {
  id: string;
  text: string;
  at: number;
  untrusted: boolean;
  expires_at: number | null;
  whose: string;
  public: boolean;
}

interface Reminder {
  id: number;
  text: string;
  when: string;
  untrusted: boolean;
}

interface Trace {
  trigger: string;
  sender: string;
  state: string;
  outcome: string | null;
  detail: string;
  began_at: number;
  seconds: number;
  expires_at: number;
  cost_msat: number;
  paid_msat: number;
  entries: TraceEntry[];
  entries_left_out: number;
}

type TraceEntry = { at: number } & (
  | Prompt
  | ModelAnswer
  | {
      type: "tool";
      name: string;
      arguments: string;
      result: string;
      untrusted: boolean;
      outcome: string;
      reason: string | null;
      seconds: number;
    }
  | { type: "event"; id: string; kind: number; to: string }
  | { type: "attempt"; trace_id: string }
  | { type: "end"; outcome: string | null; text: string }
  | { type: "request" | "no answer" }
);

interface ToolCall {
  name: string;
  arguments: string;
}

interface PromptMessage {
  role: string;
  content: string;
  tool_calls: ToolCall[];
  pictures: { media_type: string; bytes: number }[];
}

interface Prompt {
  type: "prompt";
  model: string;
  messages: PromptMessage[];
  tools: { name: string; description: string; parameters: unknown }[];
  /** How many first messages the page has left out, since the prompt before had them. */
  same?: number;
}

interface ModelAnswer {
  type: "answer";
  text: string;
  tool_calls: ToolCall[];
  seconds: number;
  prompt_tokens: number;
  completion_tokens: number;
  cost_msat: number | null;
  cut_off: boolean;
}

/** What the parts of one agent's page share. */
interface Subject {
  name: string;
  /** Under /api. */
  path: string;
  rows: { history: number; ledger: number; chat: number };
  refresh(): Promise<void>;
}

interface Panel {
  element: HTMLElement;
  show(agent: Agent): void;
  stop?(): void;
}

/** What a tab holds. */
interface View extends Panel {
  /** It has come into sight, or gone out of it. */
  setShown?(isShown: boolean): void;
}
