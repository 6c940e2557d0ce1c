apiVersion: apps/v1
kind: Deployment
metadata:
  name: any
spec:
  template:
    spec:
      containers:
        - name: brink
          env:
            - {name: BRINK_PLAINTEXT, $patch: delete}
            - {name: BRINK_REDIS, value: "rediss://redis:6379"}
            - {name: SSL_CERT_FILE, value: /tls/ca.crt}
            # The file alone would hide the public authorities, which S3 needs.
            - {name: SSL_CERT_DIR, value: /etc/ssl/certs}
          volumeMounts:
            - {name: tls, mountPath: /tls, readOnly: true}
      volumes:
        - name: tls
          secret:
            secretName: brink-tls
            items:
              - {key: ca.crt, path: ca.crt}
