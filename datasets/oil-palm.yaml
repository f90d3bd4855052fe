data: $DATA/oil-palm
sources:
  - name: Oil palm drone mosaic
    licence: CC0
    credit: Tursaliev and Medina, Asian Institute of Technology
    url: https://github.com/NarimT/Computer-Vision-Project
