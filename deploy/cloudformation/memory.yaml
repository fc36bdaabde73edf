AWSTemplateFormatVersion: "2010-09-09"
Description: Perdure's memory on S3 Vectors, and the roles that read it, write it and delete from it.

Parameters:
  Embedder:
    Description: local is a small model in the image. It fixes the index's dimension, so it cannot be changed later.
    Type: String
    Default: local
    AllowedValues: [local, titan]
  ModelId:
    Description: The Bedrock model that runs may call, without the prefix of its inference profile. * matches several.
    Type: String
    Default: amazon.nova-pro-v1:0
    AllowedPattern: "[a-z0-9-]+\\.[a-z0-9.:*-]+"
  OidcIssuer:
    Description: For EKS. The cluster's OIDC issuer, without https://.
    Type: String
    Default: ""
    AllowedPattern: "([a-z0-9.-]+/[A-Za-z0-9/]+)?"
  Namespace:
    Description: For EKS. The namespace of the Helm release.
    Type: String
    Default: perdure
    AllowedPattern: "[a-z0-9-]+"
  Release:
    Description: For EKS. The name of the Helm release.
    Type: String
    Default: perdure
    AllowedPattern: "[a-z0-9-]+"
  TrustedPrincipal:
    Description: For Compose. The ARN of the user or role that may assume the three roles.
    Type: String
    Default: ""
    AllowedPattern: "(arn:[a-z-]+:iam::[0-9]{12}:(user|role)/.+)?"

Rules:
  OneWayIn:
    Assertions:
      - AssertDescription: Give either OidcIssuer or TrustedPrincipal.
        Assert: !Or
          - !And [!Equals [!Ref OidcIssuer, ""], !Not [!Equals [!Ref TrustedPrincipal, ""]]]
          - !And [!Equals [!Ref TrustedPrincipal, ""], !Not [!Equals [!Ref OidcIssuer, ""]]]

Conditions:
  OnEks: !Not [!Equals [!Ref OidcIssuer, ""]]
  UsesTitan: !Equals [!Ref Embedder, titan]

Resources:
  Bucket:
    Type: AWS::S3Vectors::VectorBucket
    DeletionPolicy: RetainExceptOnCreate
    UpdateReplacePolicy: Retain
    Properties:
      VectorBucketName: !Sub ${AWS::StackName}-${AWS::AccountId}

  Index:
    Type: AWS::S3Vectors::Index
    DeletionPolicy: RetainExceptOnCreate
    UpdateReplacePolicy: Retain
    Properties:
      VectorBucketArn: !GetAtt Bucket.VectorBucketArn
      IndexName: memory
      DataType: float32
      Dimension: !If [UsesTitan, 1024, 384]
      DistanceMetric: cosine
      MetadataConfiguration:
        NonFilterableMetadataKeys: [content, record]
        TextSearchConfigurations: [{MetadataKey: content, Language: en}]

  ReaderRole:
    Type: AWS::IAM::Role
    Properties:
      RoleName: !Sub ${AWS::StackName}-reader
      Description: The API and the console.
      AssumeRolePolicyDocument: !If
        - OnEks
        - !Sub |
          {"Version": "2012-10-17", "Statement": [{
            "Effect": "Allow", "Action": "sts:AssumeRoleWithWebIdentity",
            "Principal": {"Federated": "arn:${AWS::Partition}:iam::${AWS::AccountId}:oidc-provider/${OidcIssuer}"},
            "Condition": {"StringEquals": {
              "${OidcIssuer}:aud": "sts.amazonaws.com",
              "${OidcIssuer}:sub": "system:serviceaccount:${Namespace}:${Release}-reader"}}}]}
        - Version: "2012-10-17"
          Statement: [{Effect: Allow, Action: "sts:AssumeRole", Principal: {AWS: !Ref TrustedPrincipal}}]

  WriterRole:
    Type: AWS::IAM::Role
    Properties:
      RoleName: !Sub ${AWS::StackName}-writer
      Description: Workers that serve runs.
      AssumeRolePolicyDocument: !If
        - OnEks
        - !Sub |
          {"Version": "2012-10-17", "Statement": [{
            "Effect": "Allow", "Action": "sts:AssumeRoleWithWebIdentity",
            "Principal": {"Federated": "arn:${AWS::Partition}:iam::${AWS::AccountId}:oidc-provider/${OidcIssuer}"},
            "Condition": {"StringEquals": {
              "${OidcIssuer}:aud": "sts.amazonaws.com",
              "${OidcIssuer}:sub": "system:serviceaccount:${Namespace}:${Release}-writer"}}}]}
        - Version: "2012-10-17"
          Statement: [{Effect: Allow, Action: "sts:AssumeRole", Principal: {AWS: !Ref TrustedPrincipal}}]

  MaintenanceRole:
    Type: AWS::IAM::Role
    Properties:
      RoleName: !Sub ${AWS::StackName}-maintenance
      Description: The worker that erases and expires memories.
      AssumeRolePolicyDocument: !If
        - OnEks
        - !Sub |
          {"Version": "2012-10-17", "Statement": [{
            "Effect": "Allow", "Action": "sts:AssumeRoleWithWebIdentity",
            "Principal": {"Federated": "arn:${AWS::Partition}:iam::${AWS::AccountId}:oidc-provider/${OidcIssuer}"},
            "Condition": {"StringEquals": {
              "${OidcIssuer}:aud": "sts.amazonaws.com",
              "${OidcIssuer}:sub": "system:serviceaccount:${Namespace}:${Release}-maintenance"}}}]}
        - Version: "2012-10-17"
          Statement: [{Effect: Allow, Action: "sts:AssumeRole", Principal: {AWS: !Ref TrustedPrincipal}}]

  # A query or a listing that filters, or returns metadata, needs GetVectors as well.
  Read:
    Type: AWS::IAM::ManagedPolicy
    Properties:
      Roles: [!Ref ReaderRole, !Ref WriterRole, !Ref MaintenanceRole]
      PolicyDocument:
        Version: "2012-10-17"
        Statement:
          - Effect: Allow
            Action: ["s3vectors:GetIndex", "s3vectors:GetVectors", "s3vectors:ListVectors", "s3vectors:QueryVectors"]
            Resource: !GetAtt Index.IndexArn

  # Erasing a summary makes its other sources active again, which is a write.
  Write:
    Type: AWS::IAM::ManagedPolicy
    Properties:
      Roles: [!Ref WriterRole, !Ref MaintenanceRole]
      PolicyDocument:
        Version: "2012-10-17"
        Statement:
          - Effect: Allow
            Action: ["s3vectors:PutVectors"]
            Resource: !GetAtt Index.IndexArn

  Delete:
    Type: AWS::IAM::ManagedPolicy
    Properties:
      Roles: [!Ref MaintenanceRole]
      PolicyDocument:
        Version: "2012-10-17"
        Statement:
          - Effect: Allow
            Action: ["s3vectors:DeleteVectors"]
            Resource: !GetAtt Index.IndexArn

  Embed:
    Type: AWS::IAM::ManagedPolicy
    Condition: UsesTitan
    Properties:
      Roles: [!Ref ReaderRole, !Ref WriterRole, !Ref MaintenanceRole]
      PolicyDocument:
        Version: "2012-10-17"
        Statement:
          - Effect: Allow
            Action: ["bedrock:InvokeModel"]
            Resource: !Sub arn:${AWS::Partition}:bedrock:${AWS::Region}::foundation-model/amazon.titan-embed-text-v2:0

  Converse:
    Type: AWS::IAM::ManagedPolicy
    Properties:
      Roles: [!Ref WriterRole]
      PolicyDocument:
        Version: "2012-10-17"
        Statement:
          - Effect: Allow
            Action: ["bedrock:InvokeModel"]
            Resource:
              - !Sub arn:${AWS::Partition}:bedrock:${AWS::Region}:${AWS::AccountId}:inference-profile/*.${ModelId}
              # A profile passes a call on to the model in any of its regions.
              - !Sub arn:${AWS::Partition}:bedrock:*::foundation-model/${ModelId}

Outputs:
  Bucket:
    Value: !Sub ${AWS::StackName}-${AWS::AccountId}
  RolePrefix:
    Description: With -reader, -writer or -maintenance after it, the ARN of that role.
    Value: !Sub arn:${AWS::Partition}:iam::${AWS::AccountId}:role/${AWS::StackName}
