# Three nodes, without logins for clients. Untested with a kubelet; docs/guide/install.md has the steps and the secret that this needs.
apiVersion: v1
kind: Service
metadata:
  name: partita
spec:
  clusterIP: None
  # No node is ready before it has found the others by these names.
  publishNotReadyAddresses: true
  selector:
    app.kubernetes.io/name: partita
  ports:
    - {name: kafka, port: 9092}
    - {name: cluster, port: 9093}
    - {name: http, port: 9080}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: partita
spec:
  maxUnavailable: 1
  selector:
    matchLabels:
      app.kubernetes.io/name: partita
---
apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: partita
spec:
  serviceName: partita
  replicas: 3
  # No pod is ready before a majority runs, at founding and after a restart of all. OrderedReady would never start a second.
  podManagementPolicy: Parallel
  # With Parallel, a rolling update deletes a pod while another is down, whatever the disruption budget says.
  # So applying a change restarts nothing, and deploy/rollout evicts the pods one at a time.
  updateStrategy:
    type: OnDelete
    rollingUpdate: null # clears what an earlier apply has left
  # A pod that fails soon after it is ready stops the rollout.
  minReadySeconds: 30
  selector:
    matchLabels:
      app.kubernetes.io/name: partita
  template:
    metadata:
      labels:
        app.kubernetes.io/name: partita
    spec:
      terminationGracePeriodSeconds: 120
      enableServiceLinks: false
      automountServiceAccountToken: false
      securityContext:
        runAsNonRoot: true
        fsGroup: 65532
        fsGroupChangePolicy: OnRootMismatch
        seccompProfile: {type: RuntimeDefault}
      affinity:
        podAntiAffinity:
          preferredDuringSchedulingIgnoredDuringExecution:
            - weight: 100
              podAffinityTerm:
                topologyKey: kubernetes.io/hostname
                labelSelector:
                  matchLabels:
                    app.kubernetes.io/name: partita
      containers:
        - name: partita
          image: registry.example.com/partita:latest
          args:
            - serve
            - --node-id=$(POD_NAME)
            - --listen=:9092
            - --advertise=$(POD_NAME).partita.$(POD_NAMESPACE).svc:9092
            - --http=:9080
            - --cluster-listen=:9093
            - --peers=0@partita-0.partita:9093,1@partita-1.partita:9093,2@partita-2.partita:9093
            - --set=cluster.ssl.keystore.location=/tls/tls.crt
            - --set=cluster.ssl.key.location=/tls/tls.key
            - --set=cluster.ssl.truststore.location=/tls/ca.crt
          env:
            - name: POD_NAME
              valueFrom: {fieldRef: {fieldPath: metadata.name}}
            - name: POD_NAMESPACE
              valueFrom: {fieldRef: {fieldPath: metadata.namespace}}
          ports:
            - {name: kafka, containerPort: 9092}
            - {name: cluster, containerPort: 9093}
            - {name: http, containerPort: 9080}
          livenessProbe:
            httpGet: {path: /healthz, port: http}
            timeoutSeconds: 5
            failureThreshold: 6
          readinessProbe:
            httpGet: {path: /readyz, port: http}
            periodSeconds: 2
            timeoutSeconds: 5
          resources:
            requests: {cpu: 500m, memory: 2Gi}
            limits: {memory: 2Gi}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: data, mountPath: /var/lib/partita}
            - {name: tls, mountPath: /tls, readOnly: true}
      volumes:
        - name: tls
          secret: {secretName: partita-cluster-tls, defaultMode: 0440}
  volumeClaimTemplates:
    - metadata:
        name: data
      spec:
        accessModes: [ReadWriteOnce]
        resources:
          requests: {storage: 20Gi}
