# Four independent trainers, for either kind of master. Put your own image and command here.
# A program must exit with 0 only when the work is done: after that, Kubernetes replaces no pod.
apiVersion: batch/v1
kind: Job
metadata:
  name: trainers
spec:
  parallelism: 4
  backoffLimit: 20
  podFailurePolicy:
    rules:
      - action: Ignore  # Preemption is no failure.
        onPodConditions:
          - type: DisruptionTarget
  template:
    spec:
      restartPolicy: Never
      enableServiceLinks: false
      automountServiceAccountToken: false
      terminationGracePeriodSeconds: 30  # On SIGTERM it hands back what it has not read.
      securityContext:
        runAsNonRoot: true
        runAsUser: 65534
        seccompProfile: {type: RuntimeDefault}
      containers:
        - name: trainer
          image: riomaster:0.2
          command: [sh, -c]
          args:  # `riomaster read` itself exits with 0 when it has handed back the rest.
            - |
              trap 'kill $!; wait; exit 143' TERM
              riomaster read --master=http://riomaster:8080 --retry_for=10m &
              wait $!
          env:  # The Python clients read these too.
            - {name: RIOMASTER_JOB_ID, value: demo}
            - {name: RIOMASTER_TOKEN_FILE, value: /secret/token}
          resources:
            requests: {cpu: "1", memory: 256Mi}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: data, mountPath: /data, readOnly: true}
            - {name: token, mountPath: /secret, readOnly: true}
      volumes:
        - name: data
          persistentVolumeClaim: {claimName: training-data, readOnly: true}
        - name: token
          secret: {secretName: riomaster-token}
