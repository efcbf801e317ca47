version: v2
lint:
  use:
    - STANDARD
  except:
    # The service is named for what it does, as in Google's AIPs.
    - SERVICE_SUFFIX
breaking:
  use:
    - FILE
