# Batch inference on four pods, for the master of master.yaml. Put your own image and command here:
# the image needs riomaster's Python package. The claim map-output must be writable by all pods.
apiVersion: batch/v1
kind: Job
metadata:
  name: map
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
      terminationGracePeriodSeconds: 30  # On SIGTERM it saves what is done.
      securityContext:
        runAsNonRoot: true
        runAsUser: 65534
        fsGroup: 65534
        seccompProfile: {type: RuntimeDefault}
      containers:
        - name: map
          image: my-model:1
          command: [riomaster, map]
          args:
            - --url=http://riomaster:8080
            - --output=/output/run-1
            - --retry_for=10m
            - --
            - cat
          env:
            - {name: RIOMASTER_JOB_ID, value: demo}
            - {name: RIOMASTER_TOKEN_FILE, value: /secret/token}
          resources:
            requests: {cpu: "1", memory: 512Mi}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: data, mountPath: /data, readOnly: true}
            - {name: output, mountPath: /output}
            - {name: token, mountPath: /secret, readOnly: true}
            - {name: scratch, mountPath: /tmp}
      volumes:
        - name: data
          persistentVolumeClaim: {claimName: training-data, readOnly: true}
        - name: output
          persistentVolumeClaim: {claimName: map-output}
        - name: token
          secret: {secretName: riomaster-token}
        - name: scratch
          emptyDir: {}
