data: $DATA/tomato-leafminer
crop: tomato
rename: {healthy: tomato healthy, infected: tomato leaf miner}
sources:
  - name: Tomato leaf miner
    licence: CC BY 4.0
    credit: Shehu et al. 2025
    url: https://github.com/harisushehu/YOLO-for-detection-of-tomato-leaf-diseases
