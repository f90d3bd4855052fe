data: $DATA/pineapple-sim # written by `cropglass simulate $DATA/pineapple-sim --tiles 400`
sources:
  - name: Fields drawn by Cropglass's simulator
