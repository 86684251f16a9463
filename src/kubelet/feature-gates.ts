import { type Finding, warning } from '../base/finding.js';
import { wordsIn } from '../base/text.js';
import type { KubeletConfig } from './config.js';
import { wouldNotStart } from './findings.js';

/**
 * The Kubernetes minor from which the lists of gates, flags and fields were taken.
 * `npm run test:node` checks the lists against a real kubelet.
 */
export const GATES_MINOR = 34;

export const UNLOCKED_GATES = wordsIn(`
  APIResponseCompression APIServerIdentity APIServingWithRoutine AggregatedDiscoveryRemoveBetaType
  AllAlpha AllBeta AllowDNSOnlyNodeCSR AllowInsecureKubeletCertificateSigningRequests
  AllowOverwriteTerminationGracePeriodSeconds AllowParsingUserUIDFromCertAuth
  AllowUnsafeMalformedObjectDeletion CBORServingAndStorage CPUManagerPolicyAlphaOptions
  CPUManagerPolicyBetaOptions CSIVolumeHealth ClearingNominatedNodeNameAfterBinding ClientsAllowCBOR
  ClientsPreferCBOR CloudControllerManagerWebhook ClusterTrustBundle ClusterTrustBundleProjection
  ComponentFlagz ComponentStatusz ConcurrentWatchObjectDecode ContainerCheckpoint ContainerRestartRules
  ContainerStopSignals ContextualLogging CoordinatedLeaderElection CrossNamespaceVolumeDataSource
  CustomCPUCFSQuotaPeriod DRAAdminAccess DRAConsumableCapacity DRADeviceBindingConditions DRADeviceTaints
  DRAExtendedResource DRAPartitionableDevices DRAPrioritizedList DRAResourceClaimDeviceStatus
  DRASchedulerFilterTimeout DeclarativeValidation DeclarativeValidationTakeover
  DeploymentReplicaSetTerminatingReplicas DetectCacheInconsistency DisableAllocatorDualWrite
  DisableCPUQuotaWithExclusiveCPUs DisableNodeKubeProxyVersion DynamicResourceAllocation EnvFiles
  EventedPLEG ExecProbeTimeout ExternalServiceAccountTokenSigner GitRepoVolumeDriver GracefulNodeShutdown
  GracefulNodeShutdownBasedOnPodPriority HPAConfigurableTolerance HPAScaleToZero HostnameOverride
  ImageMaximumGCAge ImageVolume InOrderInformers InPlacePodVerticalScaling
  InPlacePodVerticalScalingAllocatedStatus InPlacePodVerticalScalingExclusiveCPUs
  InPlacePodVerticalScalingExclusiveMemory InTreePluginPortworxUnregister InformerResourceVersion
  JobManagedBy KMSv1 KubeletCrashLoopBackOffMax KubeletEnsureSecretPulledImages KubeletFineGrainedAuthz
  KubeletInUserNamespace KubeletPSI KubeletPodResourcesDynamicResources KubeletPodResourcesGet
  KubeletPodResourcesListUseActivePods KubeletRegistrationGetOnExistsOnly KubeletSeparateDiskGC
  KubeletServiceAccountTokenForCredentialProviders ListFromCacheSnapshot
  LocalStorageCapacityIsolationFSQuotaMonitoring LoggingAlphaOptions LoggingBetaOptions
  MatchLabelKeysInPodTopologySpread MatchLabelKeysInPodTopologySpreadSelectorMerge
  MaxUnavailableStatefulSet MemoryQoS MutableCSINodeAllocatableCount MutatingAdmissionPolicy NodeLogQuery
  NominatedNodeNameForExpectation OpenAPIEnums PodAndContainerStatsFromCRI PodCertificateRequest
  PodDeletionCost PodLevelResources PodLogsQuerySplitStreams PodObservedGenerationTracking
  PodReadyToStartContainersCondition PodTopologyLabelsAdmission PortForwardWebsockets
  PreferSameTrafficDistribution PreventStaticPodAPIReferences ProcMountType QOSReserved
  ReduceDefaultCrashLoopBackOffDecay RelaxedServiceNameValidation ReloadKubeletServerCertificateFile
  RemoteRequestHeaderUID ResourceHealthStatus RotateKubeletServerCertificate RuntimeClassInImageCriApi
  SELinuxChangePolicy SELinuxMount SELinuxMountReadWriteOncePod SchedulerAsyncAPICalls
  SchedulerAsyncPreemption SchedulerPopFromBackoffQ SeparateCacheWatchRPC
  ServiceAccountNodeAudienceRestriction SizeBasedListCostEstimate StatefulSetSemanticRevisionComparison
  StorageCapacityScoring StorageNamespaceIndex StorageVersionAPI StorageVersionHash StorageVersionMigrator
  StrictIPCIDRValidation StructuredAuthenticationConfigurationEgressSelector SupplementalGroupsPolicy
  SystemdWatchdog TokenRequestServiceAccountUIDValidation TopologyManagerPolicyAlphaOptions
  TopologyManagerPolicyBetaOptions TopologyManagerPolicyOptions TranslateStreamCloseWebsocketRequests
  UnauthenticatedHTTP2DOSMitigation UnknownVersionInteroperabilityProxy UserNamespacesPodSecurityStandards
  UserNamespacesSupport VolumeAttributesClass WatchCacheInitializationPostStartHook WatchList
  WatchListClient WindowsCPUAndMemoryAffinity WindowsGracefulNodeShutdown WindowsHostNetwork`);

/** The feature gates that can only be true. */
export const LOCKED_ON = wordsIn(`
  APIServerTracing AnonymousAuthConfigurableEndpoints AnyVolumeDataSource AuthorizeNodeWithSelectors
  AuthorizeWithSelectors BtreeWatchCache CPUManagerPolicyOptions CRDValidationRatcheting
  CSIMigrationPortworx ComponentSLIs ConsistentListFromCache CronJobsScheduledAnnotation
  CustomResourceFieldSelectors HonorPVReclaimPolicy JobBackoffLimitPerIndex JobPodReplacementPolicy
  JobSuccessPolicy KubeletCgroupDriverFromCRI KubeletTracing LoadBalancerIPMode LogarithmicScaleDown
  MatchLabelKeysInPodAffinity MemoryManager MultiCIDRServiceAllocator NFTablesProxyMode
  NodeInclusionPolicyInPodTopologySpread NodeSwap OrderedNamespaceDeletion PodIndexLabel
  PodLifecycleSleepAction PodLifecycleSleepActionAllowZero PodSchedulingReadiness
  ProbeHostPodSecurityStandards RecoverVolumeExpansionFailure RecursiveReadOnlyMounts
  RelaxedDNSSearchValidation RelaxedEnvironmentVariableValidation ResilientWatchCacheInitialization
  RetryGenerateName SchedulerQueueingHints SeparateTaintEvictionController ServiceAccountTokenJTI
  ServiceAccountTokenNodeBinding ServiceAccountTokenNodeBindingValidation ServiceAccountTokenPodNodeInfo
  ServiceTrafficDistribution SidecarContainers SizeMemoryBackedVolumes StatefulSetAutoDeletePVC
  StreamingCollectionEncodingToJSON StreamingCollectionEncodingToProtobuf StrictCostEnforcementForVAP
  StrictCostEnforcementForWebhooks StructuredAuthenticationConfiguration
  StructuredAuthorizationConfiguration TopologyAwareHints WinDSR WinOverlay`);

export const LOCKED_OFF = wordsIn(`
  AllowServiceLBStatusOnNonLB WatchFromStorageWithoutResourceVersion`);

/** The feature gates that guides to NUMA alignment often set, each with the first minor that lacks it. */
const REMOVED = new Map([
  ['DevicePlugins', 28],
  ['TopologyManager', 29],
  ['KubeletPodResources', 30],
  ['KubeletPodResourcesGetAllocatable', 30],
  ['CPUManager', 33],
  ['SizeMemoryBackedVolumes', 35],
  ['MemoryManager', 36],
]);

/**
 * Some of the `UNLOCKED_GATES`, each with the first minor in which it can only be true.
 * Later releases lock other gates too.
 */
const LOCKED_SINCE = new Map([
  ['InPlacePodVerticalScaling', 35],
  ['DynamicResourceAllocation', 35],
  ['TopologyManagerPolicyOptions', 36],
  ['KubeletPodResourcesGet', 36],
  ['KubeletFineGrainedAuthz', 36],
]);

function checkGate(name: string, on: boolean, minor: number): Finding[] {
  const refused = (cause: string, hint = 'Take it out.') => [wouldNotStart('feature gates', cause, hint)];
  const doubted = (message: string) => [
    warning('UnknownGate', message, 'See "kubelet --help".', { subject: 'feature gates' }),
  ];
  const [removed = Infinity, locked = Infinity] = [REMOVED.get(name), LOCKED_SINCE.get(name)];
  const isLocked = LOCKED_ON.includes(name) || LOCKED_OFF.includes(name);
  if (minor >= removed)
    return refused(
      `the feature gate ${name} was removed in 1.${removed}`,
      'Take it out; the feature is always on.',
    );
  if (minor >= locked && !on) return refused(`from 1.${locked} the feature gate ${name} can only be true`);
  if (removed <= GATES_MINOR) return [];
  if (UNLOCKED_GATES.includes(name) || (on ? LOCKED_ON : LOCKED_OFF).includes(name)) {
    const isKnown = minor <= GATES_MINOR || removed < Infinity || locked < Infinity;
    return isKnown
      ? []
      : doubted(
          `Not checked: whether 1.${minor} still takes the feature gate ${name}, as 1.${GATES_MINOR} does.`,
        );
  }
  const cause = isLocked ? `the feature gate ${name} can only be ${!on}` : `there is no feature gate ${name}`;
  if (minor === GATES_MINOR || (isLocked && minor > GATES_MINOR))
    return refused(
      `in 1.${minor} ${cause}`,
      'Take it out, or name the version of the kubelet, as in -P kubernetes:v1.32.',
    );
  return doubted(
    `In 1.${GATES_MINOR} ${cause}. If that holds for 1.${minor} too, the kubelet will not start.`,
  );
}

/**
 * Checks that a kubelet of this minor accepts the feature gates. Where the lists cannot tell, the finding is a warning.
 */
export function checkGates({ featureGates = {} }: KubeletConfig, minor: number): Finding[] {
  return Object.entries(featureGates).flatMap(([name, on]) => checkGate(name, on, minor));
}
