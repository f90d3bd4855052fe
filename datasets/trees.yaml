data: $DATA/trees
sources:
  - name: Urban tree detection data, Southern California 2020
    licence: CC BY 4.0
    credit: Ventura et al. 2024; NAIP imagery
    url: https://github.com/jonathanventura/urban-tree-detection-data
