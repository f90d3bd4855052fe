data: $DATA/maize
sources:
  - name: IntegrateNet maize seedlings
    licence: None stated by its authors
    credit: Liu, Zhou, Wang, Costa, Kaeppler and Zhang
    url: https://github.com/wliu374/Plant_Counting
