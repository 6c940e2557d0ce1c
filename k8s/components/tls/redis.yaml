- op: add
  path: /spec/template/spec/containers/0/volumeMounts/-
  value: {name: tls, mountPath: /tls, readOnly: true}
- op: replace
  path: /spec/template/spec/containers/0/readinessProbe/exec/command
  value: [redis-cli, -h, localhost, --tls, --cacert, /tls/ca.crt, -e, ping]
- {op: add, path: /spec/template/spec/containers/0/args/-, value: --port}
- {op: add, path: /spec/template/spec/containers/0/args/-, value: "0"}
- {op: add, path: /spec/template/spec/containers/0/args/-, value: --tls-port}
- {op: add, path: /spec/template/spec/containers/0/args/-, value: "6379"}
- {op: add, path: /spec/template/spec/containers/0/args/-, value: --tls-cert-file}
- {op: add, path: /spec/template/spec/containers/0/args/-, value: /tls/tls.crt}
- {op: add, path: /spec/template/spec/containers/0/args/-, value: --tls-key-file}
- {op: add, path: /spec/template/spec/containers/0/args/-, value: /tls/tls.key}
- {op: add, path: /spec/template/spec/containers/0/args/-, value: --tls-auth-clients}
- {op: add, path: /spec/template/spec/containers/0/args/-, value: "no"}
