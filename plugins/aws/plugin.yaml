apiVersion: windlass.dev/v1alpha1
kind: Plugin
metadata:
  name: aws
spec:
  # The region appears twice: here, and in the Backup origin.
  config:
    region: us-west-2
  grants:
    http:
      - origin: https://backup.us-west-2.amazonaws.com
        sign: aws-sigv4
      - origin: https://iam.amazonaws.com
        sign: aws-sigv4
  limits:
    # One pass makes a request for each setting.
    timeout: 60s
