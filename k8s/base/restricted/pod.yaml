- op: add
  path: /spec/template/spec/securityContext
  value:
    runAsNonRoot: true
    runAsUser: 65532
    runAsGroup: 65532
    fsGroup: 65532
    # The default walks every file of the store at each start.
    fsGroupChangePolicy: OnRootMismatch
    seccompProfile: {type: RuntimeDefault}
- op: add
  path: /spec/template/spec/containers/0/securityContext
  value:
    allowPrivilegeEscalation: false
    readOnlyRootFilesystem: true
    capabilities: {drop: [ALL]}
- op: add
  path: /spec/template/spec/automountServiceAccountToken
  value: false
# Otherwise each Service adds variables, and one named brink-… would add BRINK_… ones.
- op: add
  path: /spec/template/spec/enableServiceLinks
  value: false
# So that `kubectl describe` shows why a container ended.
- op: add
  path: /spec/template/spec/containers/0/terminationMessagePolicy
  value: FallbackToLogsOnError
