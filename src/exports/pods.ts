// `farlet/pods`: runs pods under a supervisor, as `local` and `slurm` do.

export { bundleInstaller } from "../pods/client/bundle.ts";
export { apptainerChecks, type AtSite, secretsCheck, afterLogin } from "../pods/client/checks.ts";
export { diskGauge } from "../pods/client/eviction/disk-gauge.ts";
export { EvictionManager } from "../pods/client/eviction/eviction-manager.ts";

export { diskThresholdKeys, hostThresholdKeys, transitionPeriodOption } from "../pods/client/eviction/thresholds.ts";

export { networkChecks } from "../pods/client/network/checks.ts";
export { networkRights } from "../pods/client/network/options.ts";
export { PodNetwork } from "../pods/client/network/pod-network.ts";
export { apptainerOptions, programAt, supervisedOptions, supervisorSettings } from "../pods/client/options.ts";
export { farPods } from "../pods/client/remote/far-pods.ts";
export { RemoteAgent } from "../pods/client/remote/remote-agent.ts";
export { RemoteSupervisor } from "../pods/client/remote/remote-supervisor.ts";
export { apptainerPlanner } from "../pods/client/runtimes/apptainer.ts";
export { usualPath } from "../pods/client/runtimes/image-launch.ts";
export type { PodPlan, RuntimePlanner } from "../pods/client/runtimes/planner.ts";
export { processPlanner } from "../pods/client/runtimes/process.ts";

export { supervisedBackend, type SupervisedOptions } from "../pods/client/supervised-backend.ts";
export { channelStreams } from "../pods/client/supervised-streams.ts";
export { supervisorSpec } from "../pods/client/supervisor-spec.ts";
export {
  type AgentNews,
  allocationFlags,
  allocationFolder,
  type AllocationFolder,
  type AllocationSpec,
  parseTicketName,
  type SharedRouter,
  type Size,
  type Ticket,
  ticketName,
} from "../pods/protocol/allocation.ts";
export { evictionGraceSeconds } from "../pods/protocol/eviction.ts";
export { firstSignOfLifeMs, type JobUsage, type SignOfLife, signOfLifeIn } from "../pods/protocol/job-usage.ts";
export { portsOnHost } from "../pods/protocol/ports-on-host.ts";
export {
  type Announcement,
  type JobFact,
  jobMark,
  type JobSpec,
  jobVariables,
  jobWords,
  preempted,
  type SiteFacts,
  warningSignal,
} from "../pods/protocol/job.ts";
export {
  type GpuVendor,
  type MpiType,
  podFolder,
  type PodFolder,
  type SupervisorSpec,
  type SupervisorStatus,
} from "../pods/protocol/pod-folder.ts";
export { parseSlurmTime } from "../pods/protocol/slurm-time.ts";
export { jobExitCode } from "../pods/supervisor/job/exit-code.ts";
export { submissionFiles } from "../site/commands.ts";
export { HostPods } from "../site/pods/host-pods.ts";
export { markOf } from "../site/pods/served-pods.ts";
export { backingOff, containerFacts } from "../site/pods/status-facts.ts";
export { nodeFlags } from "../site/spawn.ts";
export { onceAnswered, startSite, withSite } from "../site/site-process.ts";
export { checkSshKeys, sshKeys, sshOf } from "../site/ssh/options.ts";
export { inProcessSite, type Site, SiteError } from "../site/site.ts";
export { isIPv4Range, neverForPods, rangesOf } from "../pods/client/network/ranges.ts";
export { isRealNode } from "../pods/protocol/gateway.ts";
export {
  planKey,
  planOf,
  reportOf,
  type TunnelAddress,
  tunnelAddressOf,
  tunnelName,
  type TunnelPlan,
  type TunnelReport,
} from "../pods/protocol/peering.ts";
